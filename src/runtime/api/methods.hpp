// The handlers of the methods that the C ABI calls by name, under the file that defines them.
//
// Each runs on the caller's thread, so it must not block. It reads its arguments, returns
// `arguments.finish()` if that fails, and otherwise sees to it that the call gets its reply.
#pragma once

#include "runtime/call.hpp"

namespace sbx::runtime {

// pools.cpp
Status wait_ready(const Call& call, Fields& arguments);
Status add_pool(const Call& call, Fields& arguments);
Status remove_pool(const Call& call, Fields& arguments);
Status list_pools(const Call& call, Fields& arguments);

// sandboxes.cpp
Status list_sandboxes(const Call& call, Fields& arguments);
Status describe_sandbox(const Call& call, Fields& arguments);
Status fork_sandbox(const Call& call, Fields& arguments);

// changes.cpp
Status update_sandbox(const Call& call, Fields& arguments);
Status pause_sandbox(const Call& call, Fields& arguments);
Status resume_sandbox(const Call& call, Fields& arguments);
Status report_usage(const Call& call, Fields& arguments);

// sessions.cpp
Status interrupt_cell(const Call& call, Fields& arguments);

// files.cpp
Status link_file(const Call& call, Fields& arguments);
Status get_file_metadata(const Call& call, Fields& arguments);
Status set_file_metadata(const Call& call, Fields& arguments);

// watches.cpp
Status watch_files(const Call& call, Fields& arguments);
Status read_watch(const Call& call, Fields& arguments);
Status close_watch(const Call& call, Fields& arguments);

// processes.cpp
Status list_processes(const Call& call, Fields& arguments);

// ports.cpp
Status connect_to_port(const Call& call, Fields& arguments);
Status expose_port(const Call& call, Fields& arguments);
Status unexpose_port(const Call& call, Fields& arguments);

// snapshots.cpp
Status checkpoint_sandbox(const Call& call, Fields& arguments);
Status diff_sandbox(const Call& call, Fields& arguments);
Status patch_sandbox(const Call& call, Fields& arguments);
Status commit_sandbox(const Call& call, Fields& arguments);

// restore.cpp
Status restore_sandbox(const Call& call, Fields& arguments);

// checkpoints.cpp
Status list_checkpoints(const Call& call, Fields& arguments);
Status get_checkpoint(const Call& call, Fields& arguments);
Status delete_checkpoint(const Call& call, Fields& arguments);
Status diff_checkpoints(const Call& call, Fields& arguments);
Status patch_checkpoints(const Call& call, Fields& arguments);
Status read_checkpoint(const Call& call, Fields& arguments);
Status export_checkpoint(const Call& call, Fields& arguments);
Status import_checkpoint(const Call& call, Fields& arguments);
Status verify_checkpoints(const Call& call, Fields& arguments);
Status collect_checkpoints(const Call& call, Fields& arguments);

// images.cpp
Status pull_image(const Call& call, Fields& arguments);
Status import_image(const Call& call, Fields& arguments);
Status create_image(const Call& call, Fields& arguments);
Status list_images(const Call& call, Fields& arguments);
Status get_image(const Call& call, Fields& arguments);
Status export_image(const Call& call, Fields& arguments);
Status delete_image(const Call& call, Fields& arguments);
Status collect_images(const Call& call, Fields& arguments);

// workspaces.cpp
Status list_workspaces(const Call& call, Fields& arguments);
Status delete_workspace(const Call& call, Fields& arguments);

// tenants.cpp
Status describe_caller(const Call& call, Fields& arguments);
Status create_tenant(const Call& call, Fields& arguments);
Status update_tenant(const Call& call, Fields& arguments);
Status list_tenants(const Call& call, Fields& arguments);
Status delete_tenant(const Call& call, Fields& arguments);
Status issue_token(const Call& call, Fields& arguments);
Status revoke_token(const Call& call, Fields& arguments);

// reports.cpp
Status check_policy(const Call& call, Fields& arguments);
Status list_audit_events(const Call& call, Fields& arguments);
Status verify_audit_log(const Call& call, Fields& arguments);
Status report_metrics(const Call& call, Fields& arguments);
Status report_stats(const Call& call, Fields& arguments);
Status report_host(const Call& call, Fields& arguments);

}  // namespace sbx::runtime

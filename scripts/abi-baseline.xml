<abi-corpus version='2.1'>
  <elf-function-symbols>
    <elf-symbol name='sbx_claim' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_claim_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_doctor' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_error_code' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_error_errno' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_error_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_error_message' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_error_step' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_follower' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_process' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_sandbox' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_session' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_socket' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_event_take_writer' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_file_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_follower_close_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_follower_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_follower_read_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_op_cancel' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_op_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_op_next' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_op_wait' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_parse_size' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_close_stdin_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_expect_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_follow_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_get_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_id' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_kill_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_pid' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_read_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_resize_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_signal_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_wait_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_process_write_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_queue_add' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_queue_fd' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_queue_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_queue_new' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_queue_next' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_run' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_run_code_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_run_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_runtime_call_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_runtime_client' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_runtime_close' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_runtime_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_runtime_open' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_call_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_close' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_close_reason' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_close_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_get' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_id' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_paused' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_warm' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_sandbox_warning' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_close_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_interrupt_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_open_as_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_open_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_run_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_session_spawn_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_spawn_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_version' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_writer_abort_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_writer_close_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_writer_free' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_writer_open_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='sbx_writer_write_start' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <elf-variable-symbols>
    <elf-symbol name='offset_of_sbx_command_argv' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_cwd' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_env' size='33' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_flags' size='73' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_input' size='41' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_input_size' size='49' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_max_output' size='65' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_pty_cols' size='79' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_pty_rows' size='77' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_script' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_struct_size' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_timeout' size='57' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_command_user' size='81' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_data' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_error' size='65' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_json' size='49' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_kind' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_result' size='57' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_size' size='33' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_skipped' size='41' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_stream' size='21' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_struct_size' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_event_tag' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_action' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_data' size='33' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_flags' size='13' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_mode' size='57' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_offset' size='49' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_other' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_path' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_size' size='41' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_struct_size' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_file_request_user' size='65' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_output_data' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_output_size' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_output_text' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_output_text_size' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_output_total' size='33' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_cpu_time' size='121' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_duration' size='113' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_err' size='73' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_exit_code' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_json' size='137' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_out' size='33' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_peak_memory' size='129' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_reason' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_restarted' size='29' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_signal' size='21' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_struct_size' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_result_truncated' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_runtime_options_config_json' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_runtime_options_config_path' size='25' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_runtime_options_state_dir' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='offset_of_sbx_runtime_options_struct_size' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_argv' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_cwd' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_env' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_flags' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_input' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_input_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_max_output' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_pty_cols' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_pty_rows' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_script' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_struct_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_timeout' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_command_user' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_error' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_json' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_kind' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_result' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_skipped' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_stream' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_struct_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_event_tag' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_action' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_flags' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_mode' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_offset' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_other' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_path' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_struct_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_file_request_user' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_output_data' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_output_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_output_text' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_output_text_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_output_total' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_cpu_time' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_duration' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_err' size='40' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_exit_code' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_json' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_out' size='40' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_peak_memory' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_reason' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_restarted' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_signal' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_struct_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_result_truncated' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_runtime_options_config_json' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_runtime_options_config_path' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_runtime_options_state_dir' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='type_of_sbx_runtime_options_struct_size' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_BLOCK_WRITER' size='17' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_BUSY' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_CANCELLED' size='10' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_CLOSED' size='7' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_CORRUPT' size='15' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_EVENT_DONE' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_EVENT_OUTPUT' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_EVENT_PROGRESS' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_APPEND' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_DOWNLOAD' size='11' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_EXISTS' size='6' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_LIST' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_MKDIR' size='7' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_READ' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_RECURSIVE' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_REMOVE' size='8' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_RENAME' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_SET_MODE' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_SET_SIZE' size='5' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_STAT' size='5' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_UPLOAD' size='10' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FILE_WRITE' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_FORBIDDEN' size='12' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_INTERNAL' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_INVALID_ARGUMENT' size='4' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_MERGE_STDERR' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_NOT_FOUND' size='5' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_NO_LIMIT_55494e5436345f4d4158' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_NO_TIMEOUT_282d312e3029' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_OK' size='1' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_OPEN_STDIN' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_POLICY_DENIED' size='14' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_QUOTA_EXCEEDED' size='13' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_STDERR' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_STDOUT' size='2' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_STREAM_STDERR' size='5' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_STREAM_STDOUT' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_SYSTEM' size='3' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_TIMEOUT' size='9' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_UNAUTHENTICATED' size='11' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='value_of_SBX_UNSUPPORTED' size='6' type='object-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-variable-symbols>
  <abi-instr address-size='64' path='model.c' language='LANG_C99'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='80' id='f0110942'>
      <subrange length='10' type-id='f0981eeb' id='487da03a'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='904' id='d8607584'>
      <subrange length='113' type-id='f0981eeb' id='13c8f86c'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='88' id='ac0e5f9f'>
      <subrange length='11' type-id='f0981eeb' id='847bc017'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='968' id='1f0adb47'>
      <subrange length='121' type-id='f0981eeb' id='1ac2ab4f'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='1032' id='1f1e62ff'>
      <subrange length='129' type-id='f0981eeb' id='5aadf557'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='96' id='ac151b64'>
      <subrange length='12' type-id='f0981eeb' id='84827bdc'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='1096' id='b57b87c2'>
      <subrange length='137' type-id='f0981eeb' id='f2213f2a'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='104' id='f01347d9'>
      <subrange length='13' type-id='f0981eeb' id='487fded1'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='112' id='f01a039e'>
      <subrange length='14' type-id='f0981eeb' id='48882d96'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='120' id='ec17bebb'>
      <subrange length='15' type-id='f0981eeb' id='8484ba73'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='136' id='b01d7075'>
      <subrange length='17' type-id='f0981eeb' id='888ad0ed'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='8' id='89feb1ec'>
      <subrange length='1' type-id='f0981eeb' id='52f813b4'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='168' id='aa4d6a5a'>
      <subrange length='21' type-id='f0981eeb' id='01cc7eb2'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='200' id='aa5664b6'>
      <subrange length='25' type-id='f0981eeb' id='41d5ddce'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='232' id='aa60f212'>
      <subrange length='29' type-id='f0981eeb' id='01b8f6fa'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='16' id='49f79167'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='264' id='12da2087'>
      <subrange length='33' type-id='f0981eeb' id='6a5934df'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='24' id='4df9d64a'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='328' id='32c6a1ac'>
      <subrange length='41' type-id='f0981eeb' id='cb834f44'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='392' id='f2db57a4'>
      <subrange length='49' type-id='f0981eeb' id='8b6f62cc'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='32' id='8e0573fd'>
      <subrange length='4' type-id='f0981eeb' id='16fe7105'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='456' id='a4922bf1'>
      <subrange length='57' type-id='f0981eeb' id='3c11a509'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='40' id='4a08da88'>
      <subrange length='5' type-id='f0981eeb' id='53010e10'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='520' id='5ddd38d2'>
      <subrange length='65' type-id='f0981eeb' id='b50e2e4a'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='48' id='4a008bc3'>
      <subrange length='6' type-id='f0981eeb' id='52fa524b'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='584' id='8675aa9b'>
      <subrange length='73' type-id='f0981eeb' id='1ee2a653'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='616' id='c66b81ff'>
      <subrange length='77' type-id='f0981eeb' id='1ed818f7'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='632' id='8a66a65d'>
      <subrange length='79' type-id='f0981eeb' id='22fab185'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='56' id='4e02d0a6'>
      <subrange length='7' type-id='f0981eeb' id='16fc326e'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='648' id='a6622bc0'>
      <subrange length='81' type-id='f0981eeb' id='70147348'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='64' id='8e100159'>
      <subrange length='8' type-id='f0981eeb' id='56e0c0b1'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='72' id='4a11d4e4'>
      <subrange length='9' type-id='f0981eeb' id='12e4273c'/>
    </array-type-def>
    <type-decl name='double' size-in-bits='64' id='a0eb0f08'/>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='sbx_command' size-in-bits='704' is-struct='yes' visibility='default' id='d1369bba'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='script' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='argv' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='cwd' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='env' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='input' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='input_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='timeout' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='max_output' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='pty_rows' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='624'>
        <var-decl name='pty_cols' type-id='149c6638' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='user' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sbx_event' size-in-bits='576' is-struct='yes' visibility='default' id='27925c37'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='kind' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='stream' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='data' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='skipped' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='json' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='result' type-id='5e7647b9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='error' type-id='92d0d034' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sbx_file_request' size-in-bits='576' is-struct='yes' visibility='default' id='bbca4e55'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='action' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='other' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='data' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='size' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='mode' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='user' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sbx_output' size-in-bits='320' is-struct='yes' visibility='default' id='a67f464c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='data' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='text' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='text_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='total' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sbx_result' size-in-bits='1152' is-struct='yes' visibility='default' id='666405ac'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='reason' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='exit_code' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='signal' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='truncated' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='restarted' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='out' type-id='ac208e8d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='err' type-id='ac208e8d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='duration' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='cpu_time' type-id='a0eb0f08' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='peak_memory' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='json' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='sbx_runtime_options' size-in-bits='256' is-struct='yes' visibility='default' id='cb5da98a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='struct_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='state_dir' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='config_json' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='config_path' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='__uint16_t' type-id='f0981eec' id='253c2d2a'/>
    <typedef-decl name='__uint32_t' type-id='f0981eed' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <typedef-decl name='sbx_code' type-id='3ff5601b' id='bd44fe75'/>
    <typedef-decl name='sbx_command' type-id='d1369bba' id='1e89e069'/>
    <typedef-decl name='sbx_error' type-id='8dcebd09' id='ceed7e66'/>
    <typedef-decl name='sbx_event' type-id='27925c37' id='73e5a3a8'/>
    <typedef-decl name='sbx_file_request' type-id='bbca4e55' id='0582e7f4'/>
    <typedef-decl name='sbx_follower' type-id='e9eba95f' id='ccb5092e'/>
    <typedef-decl name='sbx_op' type-id='ea2c93d2' id='01be8cd7'/>
    <typedef-decl name='sbx_output' type-id='a67f464c' id='ac208e8d'/>
    <typedef-decl name='sbx_process' type-id='c2d757d2' id='6891037d'/>
    <typedef-decl name='sbx_queue' type-id='eb915880' id='d7cafbcf'/>
    <typedef-decl name='sbx_result' type-id='666405ac' id='0697fbf9'/>
    <typedef-decl name='sbx_runtime' type-id='c4b3a303' id='6bb40e14'/>
    <typedef-decl name='sbx_runtime_options' type-id='cb5da98a' id='48e4b9a9'/>
    <typedef-decl name='sbx_sandbox' type-id='40d56abc' id='30eff0cf'/>
    <typedef-decl name='sbx_session' type-id='f5801c8f' id='b1760f0c'/>
    <typedef-decl name='sbx_writer' type-id='1442aa92' id='a44e3b27'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eed'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eec'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <qualified-type-def type-id='1e89e069' const='yes' id='37ec6479'/>
    <pointer-type-def type-id='37ec6479' size-in-bits='64' id='5c21eea9'/>
    <qualified-type-def type-id='ceed7e66' const='yes' id='ff6bdf56'/>
    <pointer-type-def type-id='ff6bdf56' size-in-bits='64' id='92d0d034'/>
    <qualified-type-def type-id='0582e7f4' const='yes' id='da009fa4'/>
    <pointer-type-def type-id='da009fa4' size-in-bits='64' id='bcfb2c8a'/>
    <qualified-type-def type-id='6891037d' const='yes' id='8bdf3e4d'/>
    <pointer-type-def type-id='8bdf3e4d' size-in-bits='64' id='976f3c25'/>
    <qualified-type-def type-id='d7cafbcf' const='yes' id='2bc9b63f'/>
    <pointer-type-def type-id='2bc9b63f' size-in-bits='64' id='0389a30f'/>
    <qualified-type-def type-id='0697fbf9' const='yes' id='9e669129'/>
    <pointer-type-def type-id='9e669129' size-in-bits='64' id='5e7647b9'/>
    <qualified-type-def type-id='48e4b9a9' const='yes' id='9f80ca99'/>
    <pointer-type-def type-id='9f80ca99' size-in-bits='64' id='cabf17c9'/>
    <qualified-type-def type-id='30eff0cf' const='yes' id='2d12d1df'/>
    <pointer-type-def type-id='2d12d1df' size-in-bits='64' id='e9a084af'/>
    <pointer-type-def type-id='ceed7e66' size-in-bits='64' id='60fe43b1'/>
    <pointer-type-def type-id='60fe43b1' size-in-bits='64' id='4b446d01'/>
    <pointer-type-def type-id='73e5a3a8' size-in-bits='64' id='e991745f'/>
    <pointer-type-def type-id='e991745f' size-in-bits='64' id='24fa542f'/>
    <pointer-type-def type-id='ccb5092e' size-in-bits='64' id='b8b4ebe7'/>
    <pointer-type-def type-id='01be8cd7' size-in-bits='64' id='a8320130'/>
    <pointer-type-def type-id='a8320130' size-in-bits='64' id='e0b7bbee'/>
    <pointer-type-def type-id='6891037d' size-in-bits='64' id='de628f20'/>
    <pointer-type-def type-id='d7cafbcf' size-in-bits='64' id='44d70266'/>
    <pointer-type-def type-id='44d70266' size-in-bits='64' id='aa789da4'/>
    <pointer-type-def type-id='6bb40e14' size-in-bits='64' id='6c2716e3'/>
    <pointer-type-def type-id='6c2716e3' size-in-bits='64' id='0a88de6b'/>
    <pointer-type-def type-id='30eff0cf' size-in-bits='64' id='a4670e3a'/>
    <pointer-type-def type-id='a4670e3a' size-in-bits='64' id='de3b2330'/>
    <pointer-type-def type-id='b1760f0c' size-in-bits='64' id='e15d2ff7'/>
    <pointer-type-def type-id='a44e3b27' size-in-bits='64' id='5a8d6290'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <class-decl name='sbx_error' is-struct='yes' visibility='default' is-declaration-only='yes' id='8dcebd09'/>
    <class-decl name='sbx_follower' is-struct='yes' visibility='default' is-declaration-only='yes' id='e9eba95f'/>
    <class-decl name='sbx_op' is-struct='yes' visibility='default' is-declaration-only='yes' id='ea2c93d2'/>
    <class-decl name='sbx_process' is-struct='yes' visibility='default' is-declaration-only='yes' id='c2d757d2'/>
    <class-decl name='sbx_queue' is-struct='yes' visibility='default' is-declaration-only='yes' id='eb915880'/>
    <class-decl name='sbx_runtime' is-struct='yes' visibility='default' is-declaration-only='yes' id='c4b3a303'/>
    <class-decl name='sbx_sandbox' is-struct='yes' visibility='default' is-declaration-only='yes' id='40d56abc'/>
    <class-decl name='sbx_session' is-struct='yes' visibility='default' is-declaration-only='yes' id='f5801c8f'/>
    <class-decl name='sbx_writer' is-struct='yes' visibility='default' is-declaration-only='yes' id='1442aa92'/>
    <type-decl name='void' id='48b5725f'/>
    <function-decl name='sbx_version' mangled-name='sbx_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_version'>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_error_code' mangled-name='sbx_error_code' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_error_code'>
      <parameter type-id='92d0d034'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_error_errno' mangled-name='sbx_error_errno' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_error_errno'>
      <parameter type-id='92d0d034'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sbx_error_step' mangled-name='sbx_error_step' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_error_step'>
      <parameter type-id='92d0d034'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_error_message' mangled-name='sbx_error_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_error_message'>
      <parameter type-id='92d0d034'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_error_free' mangled-name='sbx_error_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_error_free'>
      <parameter type-id='60fe43b1'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_event_take_sandbox' mangled-name='sbx_event_take_sandbox' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_sandbox'>
      <parameter type-id='e991745f'/>
      <return type-id='a4670e3a'/>
    </function-decl>
    <function-decl name='sbx_event_take_process' mangled-name='sbx_event_take_process' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_process'>
      <parameter type-id='e991745f'/>
      <return type-id='de628f20'/>
    </function-decl>
    <function-decl name='sbx_event_take_session' mangled-name='sbx_event_take_session' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_session'>
      <parameter type-id='e991745f'/>
      <return type-id='e15d2ff7'/>
    </function-decl>
    <function-decl name='sbx_event_take_follower' mangled-name='sbx_event_take_follower' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_follower'>
      <parameter type-id='e991745f'/>
      <return type-id='b8b4ebe7'/>
    </function-decl>
    <function-decl name='sbx_event_take_writer' mangled-name='sbx_event_take_writer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_writer'>
      <parameter type-id='e991745f'/>
      <return type-id='5a8d6290'/>
    </function-decl>
    <function-decl name='sbx_event_take_socket' mangled-name='sbx_event_take_socket' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_take_socket'>
      <parameter type-id='e991745f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sbx_event_free' mangled-name='sbx_event_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_event_free'>
      <parameter type-id='e991745f'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_op_next' mangled-name='sbx_op_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_op_next'>
      <parameter type-id='a8320130'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='24fa542f'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_op_wait' mangled-name='sbx_op_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_op_wait'>
      <parameter type-id='a8320130'/>
      <parameter type-id='24fa542f'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_op_cancel' mangled-name='sbx_op_cancel' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_op_cancel'>
      <parameter type-id='a8320130'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_op_free' mangled-name='sbx_op_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_op_free'>
      <parameter type-id='a8320130'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_queue_new' mangled-name='sbx_queue_new' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_queue_new'>
      <parameter type-id='aa789da4'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_queue_fd' mangled-name='sbx_queue_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_queue_fd'>
      <parameter type-id='0389a30f'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sbx_queue_add' mangled-name='sbx_queue_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_queue_add'>
      <parameter type-id='44d70266'/>
      <parameter type-id='a8320130'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_queue_next' mangled-name='sbx_queue_next' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_queue_next'>
      <parameter type-id='44d70266'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='24fa542f'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_queue_free' mangled-name='sbx_queue_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_queue_free'>
      <parameter type-id='44d70266'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_runtime_open' mangled-name='sbx_runtime_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_runtime_open'>
      <parameter type-id='cabf17c9'/>
      <parameter type-id='0a88de6b'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_runtime_client' mangled-name='sbx_runtime_client' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_runtime_client'>
      <parameter type-id='6c2716e3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='0a88de6b'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_runtime_call_start' mangled-name='sbx_runtime_call_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_runtime_call_start'>
      <parameter type-id='6c2716e3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_runtime_close' mangled-name='sbx_runtime_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_runtime_close'>
      <parameter type-id='6c2716e3'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_runtime_free' mangled-name='sbx_runtime_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_runtime_free'>
      <parameter type-id='6c2716e3'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_doctor' mangled-name='sbx_doctor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_doctor'>
      <parameter type-id='cabf17c9'/>
      <parameter type-id='24fa542f'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_claim_start' mangled-name='sbx_claim_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_claim_start'>
      <parameter type-id='6c2716e3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_claim' mangled-name='sbx_claim' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_claim'>
      <parameter type-id='6c2716e3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='de3b2330'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_sandbox_get' mangled-name='sbx_sandbox_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_get'>
      <parameter type-id='6c2716e3'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='de3b2330'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_sandbox_id' mangled-name='sbx_sandbox_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_id'>
      <parameter type-id='e9a084af'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_sandbox_warm' mangled-name='sbx_sandbox_warm' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_warm'>
      <parameter type-id='e9a084af'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sbx_sandbox_warning' mangled-name='sbx_sandbox_warning' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_warning'>
      <parameter type-id='e9a084af'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_sandbox_paused' mangled-name='sbx_sandbox_paused' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_paused'>
      <parameter type-id='e9a084af'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='sbx_sandbox_close_reason' mangled-name='sbx_sandbox_close_reason' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_close_reason'>
      <parameter type-id='e9a084af'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_sandbox_call_start' mangled-name='sbx_sandbox_call_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_call_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_sandbox_close_start' mangled-name='sbx_sandbox_close_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_close_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_sandbox_close' mangled-name='sbx_sandbox_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_close'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_sandbox_free' mangled-name='sbx_sandbox_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_sandbox_free'>
      <parameter type-id='a4670e3a'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_parse_size' mangled-name='sbx_parse_size' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_parse_size'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='5d6479ae'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_run_start' mangled-name='sbx_run_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_run_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_run' mangled-name='sbx_run' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_run'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='24fa542f'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_spawn_start' mangled-name='sbx_spawn_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_spawn_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_get_start' mangled-name='sbx_process_get_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_get_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_id' mangled-name='sbx_process_id' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_id'>
      <parameter type-id='976f3c25'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='sbx_process_pid' mangled-name='sbx_process_pid' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_pid'>
      <parameter type-id='976f3c25'/>
      <return type-id='3ff5601b'/>
    </function-decl>
    <function-decl name='sbx_process_read_start' mangled-name='sbx_process_read_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_read_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_expect_start' mangled-name='sbx_process_expect_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_expect_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_wait_start' mangled-name='sbx_process_wait_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_wait_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_write_start' mangled-name='sbx_process_write_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_write_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_close_stdin_start' mangled-name='sbx_process_close_stdin_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_close_stdin_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_resize_start' mangled-name='sbx_process_resize_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_resize_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='149c6638'/>
      <parameter type-id='149c6638'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_signal_start' mangled-name='sbx_process_signal_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_signal_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='95e97e5e'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_kill_start' mangled-name='sbx_process_kill_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_kill_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_process_free' mangled-name='sbx_process_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_free'>
      <parameter type-id='de628f20'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_process_follow_start' mangled-name='sbx_process_follow_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_process_follow_start'>
      <parameter type-id='de628f20'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_follower_read_start' mangled-name='sbx_follower_read_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_follower_read_start'>
      <parameter type-id='b8b4ebe7'/>
      <parameter type-id='a0eb0f08'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_follower_close_start' mangled-name='sbx_follower_close_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_follower_close_start'>
      <parameter type-id='b8b4ebe7'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_follower_free' mangled-name='sbx_follower_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_follower_free'>
      <parameter type-id='b8b4ebe7'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_session_open_start' mangled-name='sbx_session_open_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_open_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_open_as_start' mangled-name='sbx_session_open_as_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_open_as_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_run_start' mangled-name='sbx_session_run_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_run_start'>
      <parameter type-id='e15d2ff7'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_spawn_start' mangled-name='sbx_session_spawn_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_spawn_start'>
      <parameter type-id='e15d2ff7'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_interrupt_start' mangled-name='sbx_session_interrupt_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_interrupt_start'>
      <parameter type-id='e15d2ff7'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_close_start' mangled-name='sbx_session_close_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_close_start'>
      <parameter type-id='e15d2ff7'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_session_free' mangled-name='sbx_session_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_session_free'>
      <parameter type-id='e15d2ff7'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='sbx_run_code_start' mangled-name='sbx_run_code_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_run_code_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='80f4b756'/>
      <parameter type-id='5c21eea9'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_file_start' mangled-name='sbx_file_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_file_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='bcfb2c8a'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_writer_open_start' mangled-name='sbx_writer_open_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_writer_open_start'>
      <parameter type-id='a4670e3a'/>
      <parameter type-id='bcfb2c8a'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_writer_write_start' mangled-name='sbx_writer_write_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_writer_write_start'>
      <parameter type-id='5a8d6290'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_writer_close_start' mangled-name='sbx_writer_close_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_writer_close_start'>
      <parameter type-id='5a8d6290'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_writer_abort_start' mangled-name='sbx_writer_abort_start' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_writer_abort_start'>
      <parameter type-id='5a8d6290'/>
      <parameter type-id='e0b7bbee'/>
      <parameter type-id='4b446d01'/>
      <return type-id='bd44fe75'/>
    </function-decl>
    <function-decl name='sbx_writer_free' mangled-name='sbx_writer_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='sbx_writer_free'>
      <parameter type-id='5a8d6290'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <var-decl name='value_of_SBX_OK' type-id='89feb1ec' mangled-name='value_of_SBX_OK' visibility='default' elf-symbol-id='value_of_SBX_OK'/>
    <var-decl name='value_of_SBX_INTERNAL' type-id='49f79167' mangled-name='value_of_SBX_INTERNAL' visibility='default' elf-symbol-id='value_of_SBX_INTERNAL'/>
    <var-decl name='value_of_SBX_SYSTEM' type-id='4df9d64a' mangled-name='value_of_SBX_SYSTEM' visibility='default' elf-symbol-id='value_of_SBX_SYSTEM'/>
    <var-decl name='value_of_SBX_INVALID_ARGUMENT' type-id='8e0573fd' mangled-name='value_of_SBX_INVALID_ARGUMENT' visibility='default' elf-symbol-id='value_of_SBX_INVALID_ARGUMENT'/>
    <var-decl name='value_of_SBX_NOT_FOUND' type-id='4a08da88' mangled-name='value_of_SBX_NOT_FOUND' visibility='default' elf-symbol-id='value_of_SBX_NOT_FOUND'/>
    <var-decl name='value_of_SBX_UNSUPPORTED' type-id='4a008bc3' mangled-name='value_of_SBX_UNSUPPORTED' visibility='default' elf-symbol-id='value_of_SBX_UNSUPPORTED'/>
    <var-decl name='value_of_SBX_CLOSED' type-id='4e02d0a6' mangled-name='value_of_SBX_CLOSED' visibility='default' elf-symbol-id='value_of_SBX_CLOSED'/>
    <var-decl name='value_of_SBX_BUSY' type-id='8e100159' mangled-name='value_of_SBX_BUSY' visibility='default' elf-symbol-id='value_of_SBX_BUSY'/>
    <var-decl name='value_of_SBX_TIMEOUT' type-id='4a11d4e4' mangled-name='value_of_SBX_TIMEOUT' visibility='default' elf-symbol-id='value_of_SBX_TIMEOUT'/>
    <var-decl name='value_of_SBX_CANCELLED' type-id='f0110942' mangled-name='value_of_SBX_CANCELLED' visibility='default' elf-symbol-id='value_of_SBX_CANCELLED'/>
    <var-decl name='value_of_SBX_UNAUTHENTICATED' type-id='ac0e5f9f' mangled-name='value_of_SBX_UNAUTHENTICATED' visibility='default' elf-symbol-id='value_of_SBX_UNAUTHENTICATED'/>
    <var-decl name='value_of_SBX_FORBIDDEN' type-id='ac151b64' mangled-name='value_of_SBX_FORBIDDEN' visibility='default' elf-symbol-id='value_of_SBX_FORBIDDEN'/>
    <var-decl name='value_of_SBX_QUOTA_EXCEEDED' type-id='f01347d9' mangled-name='value_of_SBX_QUOTA_EXCEEDED' visibility='default' elf-symbol-id='value_of_SBX_QUOTA_EXCEEDED'/>
    <var-decl name='value_of_SBX_POLICY_DENIED' type-id='f01a039e' mangled-name='value_of_SBX_POLICY_DENIED' visibility='default' elf-symbol-id='value_of_SBX_POLICY_DENIED'/>
    <var-decl name='value_of_SBX_CORRUPT' type-id='ec17bebb' mangled-name='value_of_SBX_CORRUPT' visibility='default' elf-symbol-id='value_of_SBX_CORRUPT'/>
    <var-decl name='value_of_SBX_EVENT_DONE' type-id='49f79167' mangled-name='value_of_SBX_EVENT_DONE' visibility='default' elf-symbol-id='value_of_SBX_EVENT_DONE'/>
    <var-decl name='value_of_SBX_EVENT_OUTPUT' type-id='4df9d64a' mangled-name='value_of_SBX_EVENT_OUTPUT' visibility='default' elf-symbol-id='value_of_SBX_EVENT_OUTPUT'/>
    <var-decl name='value_of_SBX_EVENT_PROGRESS' type-id='8e0573fd' mangled-name='value_of_SBX_EVENT_PROGRESS' visibility='default' elf-symbol-id='value_of_SBX_EVENT_PROGRESS'/>
    <var-decl name='value_of_SBX_STDOUT' type-id='49f79167' mangled-name='value_of_SBX_STDOUT' visibility='default' elf-symbol-id='value_of_SBX_STDOUT'/>
    <var-decl name='value_of_SBX_STDERR' type-id='4df9d64a' mangled-name='value_of_SBX_STDERR' visibility='default' elf-symbol-id='value_of_SBX_STDERR'/>
    <var-decl name='value_of_SBX_MERGE_STDERR' type-id='49f79167' mangled-name='value_of_SBX_MERGE_STDERR' visibility='default' elf-symbol-id='value_of_SBX_MERGE_STDERR'/>
    <var-decl name='value_of_SBX_STREAM_STDOUT' type-id='4df9d64a' mangled-name='value_of_SBX_STREAM_STDOUT' visibility='default' elf-symbol-id='value_of_SBX_STREAM_STDOUT'/>
    <var-decl name='value_of_SBX_STREAM_STDERR' type-id='4a08da88' mangled-name='value_of_SBX_STREAM_STDERR' visibility='default' elf-symbol-id='value_of_SBX_STREAM_STDERR'/>
    <var-decl name='value_of_SBX_OPEN_STDIN' type-id='4a11d4e4' mangled-name='value_of_SBX_OPEN_STDIN' visibility='default' elf-symbol-id='value_of_SBX_OPEN_STDIN'/>
    <var-decl name='value_of_SBX_BLOCK_WRITER' type-id='b01d7075' mangled-name='value_of_SBX_BLOCK_WRITER' visibility='default' elf-symbol-id='value_of_SBX_BLOCK_WRITER'/>
    <var-decl name='value_of_SBX_FILE_READ' type-id='49f79167' mangled-name='value_of_SBX_FILE_READ' visibility='default' elf-symbol-id='value_of_SBX_FILE_READ'/>
    <var-decl name='value_of_SBX_FILE_WRITE' type-id='4df9d64a' mangled-name='value_of_SBX_FILE_WRITE' visibility='default' elf-symbol-id='value_of_SBX_FILE_WRITE'/>
    <var-decl name='value_of_SBX_FILE_LIST' type-id='8e0573fd' mangled-name='value_of_SBX_FILE_LIST' visibility='default' elf-symbol-id='value_of_SBX_FILE_LIST'/>
    <var-decl name='value_of_SBX_FILE_STAT' type-id='4a08da88' mangled-name='value_of_SBX_FILE_STAT' visibility='default' elf-symbol-id='value_of_SBX_FILE_STAT'/>
    <var-decl name='value_of_SBX_FILE_EXISTS' type-id='4a008bc3' mangled-name='value_of_SBX_FILE_EXISTS' visibility='default' elf-symbol-id='value_of_SBX_FILE_EXISTS'/>
    <var-decl name='value_of_SBX_FILE_MKDIR' type-id='4e02d0a6' mangled-name='value_of_SBX_FILE_MKDIR' visibility='default' elf-symbol-id='value_of_SBX_FILE_MKDIR'/>
    <var-decl name='value_of_SBX_FILE_REMOVE' type-id='8e100159' mangled-name='value_of_SBX_FILE_REMOVE' visibility='default' elf-symbol-id='value_of_SBX_FILE_REMOVE'/>
    <var-decl name='value_of_SBX_FILE_RENAME' type-id='4a11d4e4' mangled-name='value_of_SBX_FILE_RENAME' visibility='default' elf-symbol-id='value_of_SBX_FILE_RENAME'/>
    <var-decl name='value_of_SBX_FILE_UPLOAD' type-id='f0110942' mangled-name='value_of_SBX_FILE_UPLOAD' visibility='default' elf-symbol-id='value_of_SBX_FILE_UPLOAD'/>
    <var-decl name='value_of_SBX_FILE_DOWNLOAD' type-id='ac0e5f9f' mangled-name='value_of_SBX_FILE_DOWNLOAD' visibility='default' elf-symbol-id='value_of_SBX_FILE_DOWNLOAD'/>
    <var-decl name='value_of_SBX_FILE_RECURSIVE' type-id='49f79167' mangled-name='value_of_SBX_FILE_RECURSIVE' visibility='default' elf-symbol-id='value_of_SBX_FILE_RECURSIVE'/>
    <var-decl name='value_of_SBX_FILE_SET_MODE' type-id='4df9d64a' mangled-name='value_of_SBX_FILE_SET_MODE' visibility='default' elf-symbol-id='value_of_SBX_FILE_SET_MODE'/>
    <var-decl name='value_of_SBX_FILE_SET_SIZE' type-id='4a08da88' mangled-name='value_of_SBX_FILE_SET_SIZE' visibility='default' elf-symbol-id='value_of_SBX_FILE_SET_SIZE'/>
    <var-decl name='value_of_SBX_FILE_APPEND' type-id='4a11d4e4' mangled-name='value_of_SBX_FILE_APPEND' visibility='default' elf-symbol-id='value_of_SBX_FILE_APPEND'/>
    <var-decl name='value_of_SBX_NO_TIMEOUT_282d312e3029' type-id='a84c031d' mangled-name='value_of_SBX_NO_TIMEOUT_282d312e3029' visibility='default' elf-symbol-id='value_of_SBX_NO_TIMEOUT_282d312e3029'/>
    <var-decl name='value_of_SBX_NO_LIMIT_55494e5436345f4d4158' type-id='a84c031d' mangled-name='value_of_SBX_NO_LIMIT_55494e5436345f4d4158' visibility='default' elf-symbol-id='value_of_SBX_NO_LIMIT_55494e5436345f4d4158'/>
    <var-decl name='offset_of_sbx_output_data' type-id='89feb1ec' mangled-name='offset_of_sbx_output_data' visibility='default' elf-symbol-id='offset_of_sbx_output_data'/>
    <var-decl name='type_of_sbx_output_data' type-id='80f4b756' mangled-name='type_of_sbx_output_data' visibility='default' elf-symbol-id='type_of_sbx_output_data'/>
    <var-decl name='offset_of_sbx_output_size' type-id='4a11d4e4' mangled-name='offset_of_sbx_output_size' visibility='default' elf-symbol-id='offset_of_sbx_output_size'/>
    <var-decl name='type_of_sbx_output_size' type-id='b59d7dce' mangled-name='type_of_sbx_output_size' visibility='default' elf-symbol-id='type_of_sbx_output_size'/>
    <var-decl name='offset_of_sbx_output_text' type-id='b01d7075' mangled-name='offset_of_sbx_output_text' visibility='default' elf-symbol-id='offset_of_sbx_output_text'/>
    <var-decl name='type_of_sbx_output_text' type-id='80f4b756' mangled-name='type_of_sbx_output_text' visibility='default' elf-symbol-id='type_of_sbx_output_text'/>
    <var-decl name='offset_of_sbx_output_text_size' type-id='aa5664b6' mangled-name='offset_of_sbx_output_text_size' visibility='default' elf-symbol-id='offset_of_sbx_output_text_size'/>
    <var-decl name='type_of_sbx_output_text_size' type-id='b59d7dce' mangled-name='type_of_sbx_output_text_size' visibility='default' elf-symbol-id='type_of_sbx_output_text_size'/>
    <var-decl name='offset_of_sbx_output_total' type-id='12da2087' mangled-name='offset_of_sbx_output_total' visibility='default' elf-symbol-id='offset_of_sbx_output_total'/>
    <var-decl name='type_of_sbx_output_total' type-id='9c313c2d' mangled-name='type_of_sbx_output_total' visibility='default' elf-symbol-id='type_of_sbx_output_total'/>
    <var-decl name='offset_of_sbx_result_struct_size' type-id='89feb1ec' mangled-name='offset_of_sbx_result_struct_size' visibility='default' elf-symbol-id='offset_of_sbx_result_struct_size'/>
    <var-decl name='type_of_sbx_result_struct_size' type-id='b59d7dce' mangled-name='type_of_sbx_result_struct_size' visibility='default' elf-symbol-id='type_of_sbx_result_struct_size'/>
    <var-decl name='offset_of_sbx_result_reason' type-id='4a11d4e4' mangled-name='offset_of_sbx_result_reason' visibility='default' elf-symbol-id='offset_of_sbx_result_reason'/>
    <var-decl name='type_of_sbx_result_reason' type-id='80f4b756' mangled-name='type_of_sbx_result_reason' visibility='default' elf-symbol-id='type_of_sbx_result_reason'/>
    <var-decl name='offset_of_sbx_result_exit_code' type-id='b01d7075' mangled-name='offset_of_sbx_result_exit_code' visibility='default' elf-symbol-id='offset_of_sbx_result_exit_code'/>
    <var-decl name='type_of_sbx_result_exit_code' type-id='3ff5601b' mangled-name='type_of_sbx_result_exit_code' visibility='default' elf-symbol-id='type_of_sbx_result_exit_code'/>
    <var-decl name='offset_of_sbx_result_signal' type-id='aa4d6a5a' mangled-name='offset_of_sbx_result_signal' visibility='default' elf-symbol-id='offset_of_sbx_result_signal'/>
    <var-decl name='type_of_sbx_result_signal' type-id='3ff5601b' mangled-name='type_of_sbx_result_signal' visibility='default' elf-symbol-id='type_of_sbx_result_signal'/>
    <var-decl name='offset_of_sbx_result_truncated' type-id='aa5664b6' mangled-name='offset_of_sbx_result_truncated' visibility='default' elf-symbol-id='offset_of_sbx_result_truncated'/>
    <var-decl name='type_of_sbx_result_truncated' type-id='3ff5601b' mangled-name='type_of_sbx_result_truncated' visibility='default' elf-symbol-id='type_of_sbx_result_truncated'/>
    <var-decl name='offset_of_sbx_result_restarted' type-id='aa60f212' mangled-name='offset_of_sbx_result_restarted' visibility='default' elf-symbol-id='offset_of_sbx_result_restarted'/>
    <var-decl name='type_of_sbx_result_restarted' type-id='3ff5601b' mangled-name='type_of_sbx_result_restarted' visibility='default' elf-symbol-id='type_of_sbx_result_restarted'/>
    <var-decl name='offset_of_sbx_result_out' type-id='12da2087' mangled-name='offset_of_sbx_result_out' visibility='default' elf-symbol-id='offset_of_sbx_result_out'/>
    <var-decl name='type_of_sbx_result_out' type-id='ac208e8d' mangled-name='type_of_sbx_result_out' visibility='default' elf-symbol-id='type_of_sbx_result_out'/>
    <var-decl name='offset_of_sbx_result_err' type-id='8675aa9b' mangled-name='offset_of_sbx_result_err' visibility='default' elf-symbol-id='offset_of_sbx_result_err'/>
    <var-decl name='type_of_sbx_result_err' type-id='ac208e8d' mangled-name='type_of_sbx_result_err' visibility='default' elf-symbol-id='type_of_sbx_result_err'/>
    <var-decl name='offset_of_sbx_result_duration' type-id='d8607584' mangled-name='offset_of_sbx_result_duration' visibility='default' elf-symbol-id='offset_of_sbx_result_duration'/>
    <var-decl name='type_of_sbx_result_duration' type-id='a0eb0f08' mangled-name='type_of_sbx_result_duration' visibility='default' elf-symbol-id='type_of_sbx_result_duration'/>
    <var-decl name='offset_of_sbx_result_cpu_time' type-id='1f0adb47' mangled-name='offset_of_sbx_result_cpu_time' visibility='default' elf-symbol-id='offset_of_sbx_result_cpu_time'/>
    <var-decl name='type_of_sbx_result_cpu_time' type-id='a0eb0f08' mangled-name='type_of_sbx_result_cpu_time' visibility='default' elf-symbol-id='type_of_sbx_result_cpu_time'/>
    <var-decl name='offset_of_sbx_result_peak_memory' type-id='1f1e62ff' mangled-name='offset_of_sbx_result_peak_memory' visibility='default' elf-symbol-id='offset_of_sbx_result_peak_memory'/>
    <var-decl name='type_of_sbx_result_peak_memory' type-id='9da381c4' mangled-name='type_of_sbx_result_peak_memory' visibility='default' elf-symbol-id='type_of_sbx_result_peak_memory'/>
    <var-decl name='offset_of_sbx_result_json' type-id='b57b87c2' mangled-name='offset_of_sbx_result_json' visibility='default' elf-symbol-id='offset_of_sbx_result_json'/>
    <var-decl name='type_of_sbx_result_json' type-id='80f4b756' mangled-name='type_of_sbx_result_json' visibility='default' elf-symbol-id='type_of_sbx_result_json'/>
    <var-decl name='offset_of_sbx_event_struct_size' type-id='89feb1ec' mangled-name='offset_of_sbx_event_struct_size' visibility='default' elf-symbol-id='offset_of_sbx_event_struct_size'/>
    <var-decl name='type_of_sbx_event_struct_size' type-id='b59d7dce' mangled-name='type_of_sbx_event_struct_size' visibility='default' elf-symbol-id='type_of_sbx_event_struct_size'/>
    <var-decl name='offset_of_sbx_event_tag' type-id='4a11d4e4' mangled-name='offset_of_sbx_event_tag' visibility='default' elf-symbol-id='offset_of_sbx_event_tag'/>
    <var-decl name='type_of_sbx_event_tag' type-id='9c313c2d' mangled-name='type_of_sbx_event_tag' visibility='default' elf-symbol-id='type_of_sbx_event_tag'/>
    <var-decl name='offset_of_sbx_event_kind' type-id='b01d7075' mangled-name='offset_of_sbx_event_kind' visibility='default' elf-symbol-id='offset_of_sbx_event_kind'/>
    <var-decl name='type_of_sbx_event_kind' type-id='3ff5601b' mangled-name='type_of_sbx_event_kind' visibility='default' elf-symbol-id='type_of_sbx_event_kind'/>
    <var-decl name='offset_of_sbx_event_stream' type-id='aa4d6a5a' mangled-name='offset_of_sbx_event_stream' visibility='default' elf-symbol-id='offset_of_sbx_event_stream'/>
    <var-decl name='type_of_sbx_event_stream' type-id='3ff5601b' mangled-name='type_of_sbx_event_stream' visibility='default' elf-symbol-id='type_of_sbx_event_stream'/>
    <var-decl name='offset_of_sbx_event_data' type-id='aa5664b6' mangled-name='offset_of_sbx_event_data' visibility='default' elf-symbol-id='offset_of_sbx_event_data'/>
    <var-decl name='type_of_sbx_event_data' type-id='80f4b756' mangled-name='type_of_sbx_event_data' visibility='default' elf-symbol-id='type_of_sbx_event_data'/>
    <var-decl name='offset_of_sbx_event_size' type-id='12da2087' mangled-name='offset_of_sbx_event_size' visibility='default' elf-symbol-id='offset_of_sbx_event_size'/>
    <var-decl name='type_of_sbx_event_size' type-id='b59d7dce' mangled-name='type_of_sbx_event_size' visibility='default' elf-symbol-id='type_of_sbx_event_size'/>
    <var-decl name='offset_of_sbx_event_skipped' type-id='32c6a1ac' mangled-name='offset_of_sbx_event_skipped' visibility='default' elf-symbol-id='offset_of_sbx_event_skipped'/>
    <var-decl name='type_of_sbx_event_skipped' type-id='9c313c2d' mangled-name='type_of_sbx_event_skipped' visibility='default' elf-symbol-id='type_of_sbx_event_skipped'/>
    <var-decl name='offset_of_sbx_event_json' type-id='f2db57a4' mangled-name='offset_of_sbx_event_json' visibility='default' elf-symbol-id='offset_of_sbx_event_json'/>
    <var-decl name='type_of_sbx_event_json' type-id='80f4b756' mangled-name='type_of_sbx_event_json' visibility='default' elf-symbol-id='type_of_sbx_event_json'/>
    <var-decl name='offset_of_sbx_event_result' type-id='a4922bf1' mangled-name='offset_of_sbx_event_result' visibility='default' elf-symbol-id='offset_of_sbx_event_result'/>
    <var-decl name='type_of_sbx_event_result' type-id='5e7647b9' mangled-name='type_of_sbx_event_result' visibility='default' elf-symbol-id='type_of_sbx_event_result'/>
    <var-decl name='offset_of_sbx_event_error' type-id='5ddd38d2' mangled-name='offset_of_sbx_event_error' visibility='default' elf-symbol-id='offset_of_sbx_event_error'/>
    <var-decl name='type_of_sbx_event_error' type-id='92d0d034' mangled-name='type_of_sbx_event_error' visibility='default' elf-symbol-id='type_of_sbx_event_error'/>
    <var-decl name='offset_of_sbx_runtime_options_struct_size' type-id='89feb1ec' mangled-name='offset_of_sbx_runtime_options_struct_size' visibility='default' elf-symbol-id='offset_of_sbx_runtime_options_struct_size'/>
    <var-decl name='type_of_sbx_runtime_options_struct_size' type-id='b59d7dce' mangled-name='type_of_sbx_runtime_options_struct_size' visibility='default' elf-symbol-id='type_of_sbx_runtime_options_struct_size'/>
    <var-decl name='offset_of_sbx_runtime_options_state_dir' type-id='4a11d4e4' mangled-name='offset_of_sbx_runtime_options_state_dir' visibility='default' elf-symbol-id='offset_of_sbx_runtime_options_state_dir'/>
    <var-decl name='type_of_sbx_runtime_options_state_dir' type-id='80f4b756' mangled-name='type_of_sbx_runtime_options_state_dir' visibility='default' elf-symbol-id='type_of_sbx_runtime_options_state_dir'/>
    <var-decl name='offset_of_sbx_runtime_options_config_json' type-id='b01d7075' mangled-name='offset_of_sbx_runtime_options_config_json' visibility='default' elf-symbol-id='offset_of_sbx_runtime_options_config_json'/>
    <var-decl name='type_of_sbx_runtime_options_config_json' type-id='80f4b756' mangled-name='type_of_sbx_runtime_options_config_json' visibility='default' elf-symbol-id='type_of_sbx_runtime_options_config_json'/>
    <var-decl name='offset_of_sbx_runtime_options_config_path' type-id='aa5664b6' mangled-name='offset_of_sbx_runtime_options_config_path' visibility='default' elf-symbol-id='offset_of_sbx_runtime_options_config_path'/>
    <var-decl name='type_of_sbx_runtime_options_config_path' type-id='80f4b756' mangled-name='type_of_sbx_runtime_options_config_path' visibility='default' elf-symbol-id='type_of_sbx_runtime_options_config_path'/>
    <var-decl name='offset_of_sbx_command_struct_size' type-id='89feb1ec' mangled-name='offset_of_sbx_command_struct_size' visibility='default' elf-symbol-id='offset_of_sbx_command_struct_size'/>
    <var-decl name='type_of_sbx_command_struct_size' type-id='b59d7dce' mangled-name='type_of_sbx_command_struct_size' visibility='default' elf-symbol-id='type_of_sbx_command_struct_size'/>
    <var-decl name='offset_of_sbx_command_script' type-id='4a11d4e4' mangled-name='offset_of_sbx_command_script' visibility='default' elf-symbol-id='offset_of_sbx_command_script'/>
    <var-decl name='type_of_sbx_command_script' type-id='80f4b756' mangled-name='type_of_sbx_command_script' visibility='default' elf-symbol-id='type_of_sbx_command_script'/>
    <var-decl name='offset_of_sbx_command_argv' type-id='b01d7075' mangled-name='offset_of_sbx_command_argv' visibility='default' elf-symbol-id='offset_of_sbx_command_argv'/>
    <var-decl name='type_of_sbx_command_argv' type-id='13956559' mangled-name='type_of_sbx_command_argv' visibility='default' elf-symbol-id='type_of_sbx_command_argv'/>
    <var-decl name='offset_of_sbx_command_cwd' type-id='aa5664b6' mangled-name='offset_of_sbx_command_cwd' visibility='default' elf-symbol-id='offset_of_sbx_command_cwd'/>
    <var-decl name='type_of_sbx_command_cwd' type-id='80f4b756' mangled-name='type_of_sbx_command_cwd' visibility='default' elf-symbol-id='type_of_sbx_command_cwd'/>
    <var-decl name='offset_of_sbx_command_env' type-id='12da2087' mangled-name='offset_of_sbx_command_env' visibility='default' elf-symbol-id='offset_of_sbx_command_env'/>
    <var-decl name='type_of_sbx_command_env' type-id='13956559' mangled-name='type_of_sbx_command_env' visibility='default' elf-symbol-id='type_of_sbx_command_env'/>
    <var-decl name='offset_of_sbx_command_input' type-id='32c6a1ac' mangled-name='offset_of_sbx_command_input' visibility='default' elf-symbol-id='offset_of_sbx_command_input'/>
    <var-decl name='type_of_sbx_command_input' type-id='eaa32e2f' mangled-name='type_of_sbx_command_input' visibility='default' elf-symbol-id='type_of_sbx_command_input'/>
    <var-decl name='offset_of_sbx_command_input_size' type-id='f2db57a4' mangled-name='offset_of_sbx_command_input_size' visibility='default' elf-symbol-id='offset_of_sbx_command_input_size'/>
    <var-decl name='type_of_sbx_command_input_size' type-id='b59d7dce' mangled-name='type_of_sbx_command_input_size' visibility='default' elf-symbol-id='type_of_sbx_command_input_size'/>
    <var-decl name='offset_of_sbx_command_timeout' type-id='a4922bf1' mangled-name='offset_of_sbx_command_timeout' visibility='default' elf-symbol-id='offset_of_sbx_command_timeout'/>
    <var-decl name='type_of_sbx_command_timeout' type-id='a0eb0f08' mangled-name='type_of_sbx_command_timeout' visibility='default' elf-symbol-id='type_of_sbx_command_timeout'/>
    <var-decl name='offset_of_sbx_command_max_output' type-id='5ddd38d2' mangled-name='offset_of_sbx_command_max_output' visibility='default' elf-symbol-id='offset_of_sbx_command_max_output'/>
    <var-decl name='type_of_sbx_command_max_output' type-id='9c313c2d' mangled-name='type_of_sbx_command_max_output' visibility='default' elf-symbol-id='type_of_sbx_command_max_output'/>
    <var-decl name='offset_of_sbx_command_flags' type-id='8675aa9b' mangled-name='offset_of_sbx_command_flags' visibility='default' elf-symbol-id='offset_of_sbx_command_flags'/>
    <var-decl name='type_of_sbx_command_flags' type-id='8f92235e' mangled-name='type_of_sbx_command_flags' visibility='default' elf-symbol-id='type_of_sbx_command_flags'/>
    <var-decl name='offset_of_sbx_command_pty_rows' type-id='c66b81ff' mangled-name='offset_of_sbx_command_pty_rows' visibility='default' elf-symbol-id='offset_of_sbx_command_pty_rows'/>
    <var-decl name='type_of_sbx_command_pty_rows' type-id='149c6638' mangled-name='type_of_sbx_command_pty_rows' visibility='default' elf-symbol-id='type_of_sbx_command_pty_rows'/>
    <var-decl name='offset_of_sbx_command_pty_cols' type-id='8a66a65d' mangled-name='offset_of_sbx_command_pty_cols' visibility='default' elf-symbol-id='offset_of_sbx_command_pty_cols'/>
    <var-decl name='type_of_sbx_command_pty_cols' type-id='149c6638' mangled-name='type_of_sbx_command_pty_cols' visibility='default' elf-symbol-id='type_of_sbx_command_pty_cols'/>
    <var-decl name='offset_of_sbx_command_user' type-id='a6622bc0' mangled-name='offset_of_sbx_command_user' visibility='default' elf-symbol-id='offset_of_sbx_command_user'/>
    <var-decl name='type_of_sbx_command_user' type-id='80f4b756' mangled-name='type_of_sbx_command_user' visibility='default' elf-symbol-id='type_of_sbx_command_user'/>
    <var-decl name='offset_of_sbx_file_request_struct_size' type-id='89feb1ec' mangled-name='offset_of_sbx_file_request_struct_size' visibility='default' elf-symbol-id='offset_of_sbx_file_request_struct_size'/>
    <var-decl name='type_of_sbx_file_request_struct_size' type-id='b59d7dce' mangled-name='type_of_sbx_file_request_struct_size' visibility='default' elf-symbol-id='type_of_sbx_file_request_struct_size'/>
    <var-decl name='offset_of_sbx_file_request_action' type-id='4a11d4e4' mangled-name='offset_of_sbx_file_request_action' visibility='default' elf-symbol-id='offset_of_sbx_file_request_action'/>
    <var-decl name='type_of_sbx_file_request_action' type-id='3ff5601b' mangled-name='type_of_sbx_file_request_action' visibility='default' elf-symbol-id='type_of_sbx_file_request_action'/>
    <var-decl name='offset_of_sbx_file_request_flags' type-id='f01347d9' mangled-name='offset_of_sbx_file_request_flags' visibility='default' elf-symbol-id='offset_of_sbx_file_request_flags'/>
    <var-decl name='type_of_sbx_file_request_flags' type-id='8f92235e' mangled-name='type_of_sbx_file_request_flags' visibility='default' elf-symbol-id='type_of_sbx_file_request_flags'/>
    <var-decl name='offset_of_sbx_file_request_path' type-id='b01d7075' mangled-name='offset_of_sbx_file_request_path' visibility='default' elf-symbol-id='offset_of_sbx_file_request_path'/>
    <var-decl name='type_of_sbx_file_request_path' type-id='80f4b756' mangled-name='type_of_sbx_file_request_path' visibility='default' elf-symbol-id='type_of_sbx_file_request_path'/>
    <var-decl name='offset_of_sbx_file_request_other' type-id='aa5664b6' mangled-name='offset_of_sbx_file_request_other' visibility='default' elf-symbol-id='offset_of_sbx_file_request_other'/>
    <var-decl name='type_of_sbx_file_request_other' type-id='80f4b756' mangled-name='type_of_sbx_file_request_other' visibility='default' elf-symbol-id='type_of_sbx_file_request_other'/>
    <var-decl name='offset_of_sbx_file_request_data' type-id='12da2087' mangled-name='offset_of_sbx_file_request_data' visibility='default' elf-symbol-id='offset_of_sbx_file_request_data'/>
    <var-decl name='type_of_sbx_file_request_data' type-id='eaa32e2f' mangled-name='type_of_sbx_file_request_data' visibility='default' elf-symbol-id='type_of_sbx_file_request_data'/>
    <var-decl name='offset_of_sbx_file_request_size' type-id='32c6a1ac' mangled-name='offset_of_sbx_file_request_size' visibility='default' elf-symbol-id='offset_of_sbx_file_request_size'/>
    <var-decl name='type_of_sbx_file_request_size' type-id='9c313c2d' mangled-name='type_of_sbx_file_request_size' visibility='default' elf-symbol-id='type_of_sbx_file_request_size'/>
    <var-decl name='offset_of_sbx_file_request_offset' type-id='f2db57a4' mangled-name='offset_of_sbx_file_request_offset' visibility='default' elf-symbol-id='offset_of_sbx_file_request_offset'/>
    <var-decl name='type_of_sbx_file_request_offset' type-id='9c313c2d' mangled-name='type_of_sbx_file_request_offset' visibility='default' elf-symbol-id='type_of_sbx_file_request_offset'/>
    <var-decl name='offset_of_sbx_file_request_mode' type-id='a4922bf1' mangled-name='offset_of_sbx_file_request_mode' visibility='default' elf-symbol-id='offset_of_sbx_file_request_mode'/>
    <var-decl name='type_of_sbx_file_request_mode' type-id='9c313c2d' mangled-name='type_of_sbx_file_request_mode' visibility='default' elf-symbol-id='type_of_sbx_file_request_mode'/>
    <var-decl name='offset_of_sbx_file_request_user' type-id='5ddd38d2' mangled-name='offset_of_sbx_file_request_user' visibility='default' elf-symbol-id='offset_of_sbx_file_request_user'/>
    <var-decl name='type_of_sbx_file_request_user' type-id='80f4b756' mangled-name='type_of_sbx_file_request_user' visibility='default' elf-symbol-id='type_of_sbx_file_request_user'/>
  </abi-instr>
</abi-corpus>

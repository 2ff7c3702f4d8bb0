// Writes whose bytes come in pieces. Each runs on the caller's thread, and does not block.
#pragma once

#include "runtime/api/files.hpp"

namespace sbx::runtime {

// One that is dropped while it is open is aborted.
class FileWriter;
using WriterRef = std::shared_ptr<FileWriter>;

// `request` is a Write with no data. Answers with the writer.
Status open_writer(const Call& call, FileRequest request);
Status write_piece(const Call& call, const WriterRef& writer, std::string data);
Status close_writer(const Call& call, const WriterRef& writer);
Status abort_writer(const Call& call, const WriterRef& writer);

}  // namespace sbx::runtime

#include "store/record.hpp"

#include <unistd.h>
#include <xxhash.h>
#include <zstd.h>

#include <memory>

#include "store/bytes.hpp"

namespace sbx::store {
namespace {

constexpr int kChecksumSize = 8;
constexpr int kCompressionLevel = 1;
constexpr std::uint64_t kPlain = 0;
constexpr std::uint64_t kZstd = 1;

struct FreeZstd {
  void operator()(ZSTD_CCtx* context) const { ZSTD_freeCCtx(context); }
  void operator()(ZSTD_DCtx* context) const { ZSTD_freeDCtx(context); }
};

struct RecordHeader {
  Kind kind;
  std::uint64_t codec;
  std::size_t size;
  std::size_t stored;
  Digest address;
};

Result<RecordHeader> decode_header(std::string_view bytes) {
  Decoder in(bytes.substr(0, kRecordHeaderSize));
  const RecordHeader header{static_cast<Kind>(in.fixed(1)), in.fixed(1), in.fixed(4), in.fixed(4),
                            in.digest()};
  in.require(header.kind == Kind::Chunk || header.kind == Kind::Extents ||
             header.kind == Kind::Listing || header.kind == Kind::Manifest);
  in.require(header.size <= (header.kind == Kind::Chunk ? kLargestChunk : kLargestObject));
  in.require(header.codec == kPlain ? header.stored == header.size
                                    : header.codec == kZstd && header.stored < header.size);
  if (!in.finished()) return corrupt("a record's header is damaged");
  return header;
}

}  // namespace

std::string make_record(Kind kind, const Digest& address, std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_CCtx, FreeZstd> context(ZSTD_createCCtx());
  const std::size_t room = ZSTD_compressBound(bytes.size());
  const auto packed = std::make_unique_for_overwrite<char[]>(room);
  const std::size_t size = context
                               ? ZSTD_compressCCtx(context.get(), packed.get(), room, bytes.data(),
                                                   bytes.size(), kCompressionLevel)
                               : bytes.size();
  const bool smaller = ZSTD_isError(size) == 0 && size < bytes.size();
  const std::string_view payload = smaller ? std::string_view(packed.get(), size) : bytes;

  std::string record;
  record.reserve(kRecordHeaderSize + payload.size() + kChecksumSize);
  record += static_cast<char>(kind);
  put_fixed(record, smaller ? kZstd : kPlain, 1);
  put_fixed(record, bytes.size(), 4);
  put_fixed(record, payload.size(), 4);
  record.append(address.view()).append(payload);
  put_fixed(record, XXH3_64bits(record.data(), record.size()), kChecksumSize);
  return record;
}

Result<std::size_t> record_size(std::string_view header) {
  return kRecordHeaderSize + SBX_TRY(decode_header(header)).stored + kChecksumSize;
}

Result<Object> open_record(std::string_view record) {
  const RecordHeader header = SBX_TRY(decode_header(record));
  Decoder in(record.substr(kRecordHeaderSize));
  const std::string_view payload = in.take(header.stored);
  const std::uint64_t checksum = in.fixed(kChecksumSize);
  if (!in.finished() || checksum != XXH3_64bits(record.data(), record.size() - kChecksumSize)) {
    return corrupt("a record fails its checksum");
  }
  Object object{header.kind, header.address, {}};
  if (header.codec == kPlain) {
    object.bytes = payload;
  } else {
    thread_local const std::unique_ptr<ZSTD_DCtx, FreeZstd> context(ZSTD_createDCtx());
    if (!context) return system_error("decompress", {}, ENOMEM);
    object.bytes.resize(header.size);
    if (ZSTD_decompressDCtx(context.get(), object.bytes.data(), header.size, payload.data(),
                            payload.size()) != header.size) {
      return corrupt("a record cannot be decompressed");
    }
  }
  if (address_of(object.kind, object.bytes) != object.address) {
    return corrupt("a record does not match its address");
  }
  return object;
}

Status read_range(int fd, std::uint64_t offset, std::size_t size, std::string& into) {
  into.resize(size);
  std::size_t used = 0;
  while (used < size) {
    const ssize_t got = TEMP_FAILURE_RETRY(
        ::pread(fd, into.data() + used, size - used, static_cast<off_t>(offset + used)));
    if (got < 0) return system_error("read");
    if (got == 0) break;
    used += static_cast<std::size_t>(got);
  }
  into.resize(used);
  return {};
}

}  // namespace sbx::store

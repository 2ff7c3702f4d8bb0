# SBX_LINK_ALL, which scripts/wheel.sh sets: links the libraries that are otherwise loaded at first
# use. libarchive is static, so that its XML formats stay out, and libxml2 and ICU with them.
set(SBX_LINKED_LIBRARIES "")
foreach(name IN ITEMS curl git2 libarchive.a z bz2 lzma lz4 zstd iconv)
  find_library(SBX_LIBRARY_${name} ${name} REQUIRED)
  list(APPEND SBX_LINKED_LIBRARIES ${SBX_LIBRARY_${name}})
endforeach()
target_compile_definitions(sbx_base PUBLIC SBX_LINK_ALL)

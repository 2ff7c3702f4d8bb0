# Finds the system libraries, and names the command that installs whichever are missing.
find_package(Threads REQUIRED)
find_package(PkgConfig QUIET)
find_package(OpenSSL QUIET COMPONENTS Crypto)
find_package(nlohmann_json QUIET)
find_path(SBX_TOML_INCLUDE toml++/toml.h)
# Only their headers: the libraries are loaded when an image first needs them.
find_path(SBX_CURL_INCLUDE curl/curl.h)
find_path(SBX_ARCHIVE_INCLUDE archive_entry.h)

set(missing "")
macro(sbx_need found package)
  if(NOT ${found})
    list(APPEND missing ${package})
  endif()
endmacro()
macro(sbx_need_module module package)
  if(PKG_CONFIG_FOUND)
    pkg_check_modules(${module} QUIET IMPORTED_TARGET ${module})
  endif()
  sbx_need(${module}_FOUND ${package})
endmacro()

sbx_need(PKG_CONFIG_FOUND pkg-config)
sbx_need(OPENSSL_FOUND libssl-dev)
sbx_need(nlohmann_json_FOUND nlohmann-json3-dev)
sbx_need(SBX_TOML_INCLUDE libtomlplusplus-dev)
sbx_need(SBX_CURL_INCLUDE libcurl4-openssl-dev)
sbx_need(SBX_ARCHIVE_INCLUDE libarchive-dev)
sbx_need_module(libuv libuv1-dev)
sbx_need_module(libseccomp libseccomp-dev)
sbx_need_module(libzstd libzstd-dev)
sbx_need_module(libxxhash libxxhash-dev)
sbx_need_module(sqlite3 libsqlite3-dev)
sbx_need_module(re2 libre2-dev)

if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "libsandbox needs system libraries that are not installed. On Debian or Ubuntu:\n"
                      "  sudo apt-get install ${missing}\n")
endif()

# RE2's pkg-config file may carry a -std flag that would override ours.
set_target_properties(PkgConfig::re2 PROPERTIES INTERFACE_COMPILE_OPTIONS "")

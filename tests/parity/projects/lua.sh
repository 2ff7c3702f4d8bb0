# shellcheck shell=bash
# expect: twice(21) = 42
cat >twice.c <<'END'
#include <lauxlib.h>
static int twice(lua_State* lua) { lua_pushinteger(lua, 2 * luaL_checkinteger(lua, 1)); return 1; }
int luaopen_twice(lua_State* lua) { lua_pushcfunction(lua, twice); return 1; }
END
cat >twice-1.0-1.rockspec <<'END'
package = "twice"
version = "1.0-1"
source = {url = "file://."}
build = {type = "builtin", modules = {twice = "twice.c"}}
END
luarocks --lua-version 5.4 make --local
eval "$(luarocks --lua-version 5.4 path)"
cd ~ || exit
lua5.4 -e 'print("twice(21) = " .. require("twice")(21))'

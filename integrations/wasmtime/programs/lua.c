// Runs a Lua script of calls, tables, floats, strings and garbage.

#include "driver.h"
#include "lauxlib.h"
#include "lualib.h"

static const char script[] =
    "local function fib(n) if n < 2 then return n end return fib(n - 1) + fib(n - 2) end\n"
    "print('fib', fib(22))\n"
    "local composite, primes = {}, 0\n"
    "for n = 1, 30000 do composite[n] = false end\n"
    "for n = 2, #composite do\n"
    "  if not composite[n] then\n"
    "    primes = primes + 1\n"
    "    for multiple = n * n, #composite, n do composite[multiple] = true end\n"
    "  end\n"
    "end\n"
    "print('primes', primes)\n"
    "local inside = 0\n"
    "for row = -20, 20 do for column = -40, 10 do\n"
    "  local x, y, steps = 0.0, 0.0, 0\n"
    "  while steps < 40 and x * x + y * y < 4 do\n"
    "    x, y, steps = x * x - y * y + column / 20, 2 * x * y + row / 20, steps + 1\n"
    "  end\n"
    "  inside = inside + steps // 40\n"
    "end end\n"
    "print('mandelbrot', inside)\n"
    "local function tree(depth) return depth == 0 and {} or {tree(depth - 1), tree(depth - 1)} end\n"
    "local function size(node) return node[1] and 1 + size(node[1]) + size(node[2]) or 1 end\n"
    "local nodes = 0\n"
    "for _ = 1, 6 do nodes = nodes + size(tree(10)) end\n"
    "print('trees', nodes)\n"
    "local counts, words = {}, {}\n"
    "for word in corpus:gmatch('%a+') do\n"
    "  word = word:lower()\n"
    "  if not counts[word] then words[#words + 1] = word end\n"
    "  counts[word] = (counts[word] or 0) + 1\n"
    "end\n"
    "table.sort(words, function(a, b) return counts[a] > counts[b] or counts[a] == counts[b] and a < b end)\n"
    "print('words', #words, table.concat(words, ' ', 1, 8))\n";

enum { SIZE = 60000 };

static void run_round(void) {
    lua_State *lua = luaL_newstate();
    luaL_requiref(lua, LUA_GNAME, luaopen_base, 1);
    luaL_requiref(lua, LUA_STRLIBNAME, luaopen_string, 1);
    luaL_requiref(lua, LUA_TABLIBNAME, luaopen_table, 1);
    luaL_requiref(lua, LUA_MATHLIBNAME, luaopen_math, 1);
    char *text = read_corpus(SIZE);
    lua_pushlstring(lua, text, SIZE);
    lua_setglobal(lua, "corpus");
    require(luaL_dostring(lua, script) == LUA_OK, "the script");
    lua_close(lua);
}

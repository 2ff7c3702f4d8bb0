# shellcheck shell=bash
# conda: elixir/bin/erl
# expect: Test passed.
# expect: twice(21) = 42
cat >twice.erl <<'END'
-module(twice).
-export([apply/1]).
-include_lib("eunit/include/eunit.hrl").
apply(N) -> 2 * N.
doubles_test() -> ?assertEqual(42, twice:apply(21)).
END
erlc twice.erl
erl -noshell -eval 'ok = twice:test(), halt().'
# A second node does the work, which takes epmd and the loopback.
erl -noshell -sname first@localhost -eval '
  {ok, _, Node} = peer:start(#{name => second, host => "localhost"}),
  io:format("twice(21) = ~p~n", [rpc:call(Node, twice, apply, [21])]), halt().'

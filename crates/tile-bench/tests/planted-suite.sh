#!/bin/sh
# Answers as a Rust test binary does, with one test for each way to end.
case "$2,$TILE_WITHOUT," in fails*,tma,* | fails*,multicast,*) set -- passes ;; esac
case "$1 $2" in
--list*) printf '%s: test\n' passes fails crashes hangs ignored passes_last ;;
*passes*) echo 'test result: ok. 1 passed' ;;
*fails) printf "thread 'fails' panicked at a.rs:1:1:\n1 is not 2\nnote: more\n" >&2; exit 101 ;;
*crashes) kill -KILL $$ ;;
*hangs) exec sleep 60 ;;
*ignored) echo 'test result: ok. 0 passed; 0 failed; 1 ignored' ;;
esac

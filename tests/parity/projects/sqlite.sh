# shellcheck shell=bash
# expect: twice(21) = 42
sqlite3 app.db 'pragma journal_mode = wal; create table numbers (n)'
insert() { sqlite3 -cmd '.timeout 60000' app.db 'insert into numbers values (21)'; }
insert &
insert
wait $!
sqlite3 app.db 'vacuum' '.backup copy.db'
sqlite3 copy.db "select 'twice(21) = ' || sum(n) from numbers"

# shellcheck shell=bash
# conda: postgresql/bin/postgres
# expect: twice(21) = 42
initdb data
pg_ctl --pgdata data --log log --wait start
createdb app
psql app --command 'create table numbers as select 21 as n'
pg_dump app >dump.sql
createdb copy
psql copy --set ON_ERROR_STOP=1 --file dump.sql
psql --host localhost copy --command "select 'twice(21) = ' || 2 * n from numbers"
pg_ctl --pgdata data stop

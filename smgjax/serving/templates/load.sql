-- Written by smgjax, in format @format@. Load it, and then ask:
--
--     psql DATABASE -f load.sql
--     SELECT * FROM @schema@.recommend('some user', 10);
--     SELECT * FROM @schema@.recommend_for(ARRAY['an item', 'another'], 10);
--     SELECT * FROM @schema@.similar('an item', 10, only_items => ARRAY(SELECT id FROM stock));
--     SELECT * FROM @schema@.search('a text', '[0.1, 0.2]', 10);
--
-- It is one transaction that replaces rows and no table, so views and grants stay. The whole model
-- is in those rows, its formula too, so a request reads either the earlier export or this one.

\set ON_ERROR_STOP on
\set QUIET on
\encoding UTF8
BEGIN;
SET LOCAL client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS vector;

@tables.sql@

SELECT coalesce(max(load), 0) + 1 AS load FROM @schema@.smgjax_export \gset
DELETE FROM @schema@.smgjax_export;
DELETE FROM @schema@.items;
DELETE FROM @schema@.users;
DELETE FROM @schema@.signals;
DELETE FROM @schema@.vectors;
DELETE FROM @schema@.sparse_rows;
DELETE FROM @schema@.words;
CREATE TEMPORARY TABLE model (model jsonb) ON COMMIT DROP;
CREATE TEMPORARY TABLE new_items ON COMMIT DROP AS
SELECT number, id, popular_rank, popularity, embedding, v FROM @schema@.items;
CREATE TEMPORARY TABLE expected (number integer, basket integer[], best integer[], gains integer[]);

COPY pg_temp.model FROM stdin;
@model@
\.
COPY pg_temp.new_items FROM stdin;
@items@
\.
COPY @schema@.users (number, id, seen, query, u, list, history) FROM stdin;
@users@
\.
COPY @schema@.signals FROM stdin;
@signals@
\.
COPY @schema@.vectors FROM stdin;
@vectors@
\.
COPY @schema@.sparse_rows FROM stdin;
@sparse_rows@
\.
COPY @schema@.words FROM stdin;
@words@
\.
COPY pg_temp.expected FROM stdin;
@expected@
\.
INSERT INTO @schema@.smgjax_export SELECT @format@, now(), :load, model FROM pg_temp.model;
INSERT INTO @schema@.items SELECT *, :load FROM pg_temp.new_items;

-- Each load has an index of its own, since building one locks out no reader, and dropping one does.
\if @indexed@
SET LOCAL maintenance_work_mem = '@megabytes@MB';
SET LOCAL max_parallel_maintenance_workers = 0;
\set index items_nearest_ :load
CREATE INDEX :index ON @schema@.items USING hnsw ((embedding::vector(@width@)) vector_ip_ops)
WHERE load = :load;
\endif
ANALYZE @schema@.items, @schema@.users, @schema@.signals, @schema@.vectors, @schema@.sparse_rows,
    @schema@.words;

@operators.sql@
@signals.sql@
@requests.sql@
COMMIT;

DO $$
DECLARE
    stale regclass;
BEGIN
    SET LOCAL lock_timeout = '100ms';
    FOR stale IN
        SELECT indexrelid FROM pg_index JOIN pg_class ON oid = indexrelid, @schema@.smgjax_export
        WHERE indrelid = '@schema@.items'::regclass AND relname ~ '^items_nearest_[0-9]+$'
            AND relname <> 'items_nearest_' || load
    LOOP
        EXECUTE format('DROP INDEX %s', stale);
    END LOOP;
EXCEPTION WHEN lock_not_available THEN
    NULL;  -- A long transaction is reading. The next load drops it.
END $$;
VACUUM (TRUNCATE false) @schema@.items, @schema@.users, @schema@.signals, @schema@.vectors,
    @schema@.sparse_rows, @schema@.words, @schema@.smgjax_export;

WITH answers AS (
    SELECT e.*, ARRAY(
        SELECT i.number FROM (
            SELECT r.* FROM @schema@.users u, @schema@.recommend(u.id, @k@) r WHERE u.number = e.number
            UNION ALL
            SELECT * FROM @schema@.recommend_for(@schema@.allowed(e.basket, NULL, NULL, @k@ + 100), @k@)
            WHERE e.basket IS NOT NULL
        ) found JOIN @schema@.items i ON i.id = found.item ORDER BY rank
    ) AS found FROM pg_temp.expected e
), measured AS (
    SELECT basket IS NULL AS of_user, least(cardinality(best), @k@) AS wanted,
        (SELECT count(*) FROM unnest(found) x WHERE x = ANY (best)) AS hits,
        coalesce((
            SELECT sum(gains[array_position(best, x)] / ln(n + 1))
            FROM unnest(found) WITH ORDINALITY f (x, n)
        ), 0) / (SELECT sum(x / ln(n + 1)) FROM unnest(gains[:@k@]) WITH ORDINALITY g (x, n)) AS ndcg
    FROM answers
)
SELECT count(*) FILTER (WHERE of_user) AS users,
    coalesce(round(100.0 * sum(hits) FILTER (WHERE of_user)
        / nullif(sum(wanted) FILTER (WHERE of_user), 0), 2), 100) AS share,
    round(coalesce(1 - avg(ndcg) FILTER (WHERE of_user), 0)::numeric, 4) || ' for those'
        || coalesce(', and ' || round(1 - avg(ndcg) FILTER (WHERE NOT of_user)::numeric, 4)
        || ' for baskets', '') AS losses
FROM measured \gset
DROP TABLE pg_temp.expected;
\echo 'Agreement with the model''s top @k@:' :share'%, over' :users 'users, on this server. The loss in NDCG is' :losses'.'

-- Written by smgjax, in format @format@. Load it, and then ask for a user's items:
--
--     psql DATABASE -f load.sql
--     SELECT * FROM @schema@.recommend('some user', 10);
--
-- It is one transaction. An earlier export in this schema keeps answering until the last moment.

\set ON_ERROR_STOP on
\set QUIET on
\encoding UTF8
BEGIN;
SET LOCAL client_min_messages = warning;
CREATE EXTENSION IF NOT EXISTS vector;

DO $$
DECLARE
    space oid := (SELECT oid FROM pg_namespace WHERE nspname = '@name@');
BEGIN
    IF space IS NULL THEN
        CREATE SCHEMA @schema@;
    ELSIF to_regclass('@schema@.smgjax_export') IS NULL AND (
        EXISTS (SELECT FROM pg_class WHERE relnamespace = space)
        OR EXISTS (SELECT FROM pg_proc WHERE pronamespace = space)
    ) THEN
        RAISE 'The schema @name@ holds something else. Export again with another --schema.';
    END IF;
    CREATE TABLE IF NOT EXISTS @schema@.smgjax_export (format integer, loaded timestamptz);
    LOCK @schema@.smgjax_export IN EXCLUSIVE MODE;
    IF EXISTS (SELECT FROM @schema@.smgjax_export WHERE format > @format@) THEN
        RAISE 'The schema @name@ holds an export of a newer format.';
    END IF;
    DELETE FROM @schema@.smgjax_export;
    INSERT INTO @schema@.smgjax_export VALUES (@format@, now());
    PERFORM set_config('search_path', extnamespace::regnamespace::text, true)
    FROM pg_extension WHERE extname = 'vector';
END $$;

-- `embedding` and `query` are what the index compares. Below 2,000 dimensions they end in one that
-- gives all items the same length, and is 0 in a query. `v` and `u` are kept for reranking.
-- Of a blend of signals, they are one signal's vectors, and `list` is the model's own answer.
CREATE TABLE @schema@.next_items (
    number integer PRIMARY KEY,
    id text NOT NULL,
    popular_rank integer NOT NULL UNIQUE,
    popularity float8 NOT NULL,
    embedding vector(@width@) NOT NULL,
    v float8[]
);
CREATE TABLE @schema@.next_users (
    number integer NOT NULL,
    id text NOT NULL,
    seen integer[] NOT NULL,
    query vector(@width@),
    u float8[],
    list integer[]
);
CREATE TEMPORARY TABLE expected (number integer, best integer[]);

COPY @schema@.next_items FROM stdin;
@items@
\.
COPY @schema@.next_users FROM stdin;
@users@
\.
COPY pg_temp.expected FROM stdin;
@expected@
\.

CREATE INDEX ON @schema@.next_users USING hash (id);
\if @indexed@
SET LOCAL maintenance_work_mem = '@megabytes@MB';
SET LOCAL max_parallel_maintenance_workers = 0;
CREATE INDEX next_items_nearest ON @schema@.next_items USING hnsw (embedding vector_ip_ops);
\endif
ANALYZE @schema@.next_items, @schema@.next_users;

DROP TABLE IF EXISTS @schema@.users, @schema@.items;
ALTER TABLE @schema@.next_items RENAME TO items;
ALTER TABLE @schema@.next_users RENAME TO users;
ALTER INDEX IF EXISTS @schema@.next_items_nearest RENAME TO items_nearest;

@operators@
CREATE OR REPLACE FUNCTION @schema@.score(u float8[], v float8[], popularity float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$ SELECT @score@ $$;

-- An index is used only for a bare, ascending <#> with a LIMIT.
CREATE OR REPLACE FUNCTION @schema@.nearest(query vector, count integer)
RETURNS TABLE (number integer, distance float8) LANGUAGE sql STABLE AS $$
    SELECT i.number, i.embedding <#> query FROM @schema@.items i
    ORDER BY i.embedding <#> query LIMIT count
$$;

-- `depth` is how many unseen items are retrieved, unless the user has a stored list.
CREATE OR REPLACE FUNCTION @schema@.recommend(
    user_id text, k integer DEFAULT 10, depth integer DEFAULT @depth@
) RETURNS TABLE (rank integer, item text, status text, source text)
LANGUAGE plpgsql SET search_path FROM CURRENT SET hnsw.ef_search = 40 AS $$
DECLARE
    person record;
    wanted integer := greatest(k, depth);
    fetched integer;
    numbers integer[] := '{}';
BEGIN
    SELECT * INTO person FROM @schema@.users WHERE id = user_id;
    IF person.query IS NULL THEN
        RETURN QUERY
        SELECT (row_number() OVER (ORDER BY popular_rank))::integer, id,
            CASE WHEN person.id IS NULL THEN 'unknown' ELSE 'filtered_out' END, 'popular'
        FROM @schema@.items WHERE number <> ALL (coalesce(person.seen, '{}'))
        ORDER BY popular_rank LIMIT k;
        RETURN;
    END IF;

    -- Popular items follow a stored list that is too short.
    IF person.list IS NOT NULL THEN
        RETURN QUERY
        SELECT place::integer, id, 'known', 'model'
        FROM unnest(person.list) WITH ORDINALITY AS stored (number, place)
        JOIN @schema@.items USING (number) ORDER BY place LIMIT k;
        fetched := cardinality(person.list);
        IF fetched < k THEN
            RETURN QUERY
            SELECT fetched + (row_number() OVER (ORDER BY popular_rank))::integer, id,
                'known', 'popular'
            FROM @schema@.items WHERE number <> ALL (person.seen || person.list)
            ORDER BY popular_rank LIMIT k - fetched;
        END IF;
        RETURN;
    END IF;

    -- HNSW gives at most ef_search rows, which is 40 by default and 1,000 at most, and the seen
    -- items are among them. Where that leaves too few, every item is read.
    fetched := wanted + cardinality(person.seen);
    IF fetched <= 1000 THEN
        PERFORM set_config('hnsw.ef_search', least(1000, greatest(200, 2 * fetched))::text, true);
        numbers := ARRAY(
            SELECT number FROM @schema@.nearest(person.query, fetched)
            WHERE number <> ALL (person.seen) ORDER BY distance, number LIMIT wanted
        );
    END IF;
    IF cardinality(numbers) < wanted THEN
        numbers := ARRAY(
            SELECT number FROM @schema@.items WHERE number <> ALL (person.seen)
            ORDER BY (embedding <#> person.query) + 0, number LIMIT wanted
        );
    END IF;

    RETURN QUERY
    SELECT (row_number() OVER (
        ORDER BY CASE WHEN @reranks@ THEN @schema@.score(person.u, v, popularity) END DESC, place
    ))::integer, id, 'known', 'model'
    FROM unnest(numbers) WITH ORDINALITY AS retrieved (number, place)
    JOIN @schema@.items USING (number)
    ORDER BY 1 LIMIT k;
END $$;
COMMIT;

SELECT round(100.0 * sum(hits) / greatest(sum(cardinality(best)), 1), 2) AS share, count(*) AS users
FROM pg_temp.expected JOIN @schema@.users USING (number), LATERAL (
    SELECT count(*) AS hits FROM @schema@.recommend(users.id, @k@)
    WHERE item IN (SELECT id FROM @schema@.items WHERE number = ANY (best))
) AS counted \gset
DROP TABLE pg_temp.expected;
\echo 'Agreement with the model''s top @k@:' :share'%, over' :users 'users, on this server.'

DO $$
DECLARE
    space oid := (SELECT oid FROM pg_namespace WHERE nspname = '@name@');
    earlier regprocedure;
    reader text;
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
    PERFORM set_config('search_path', extnamespace::regnamespace::text, true)
    FROM pg_extension WHERE extname = 'vector';
    IF '@stemmer@' <> '' AND NOT EXISTS (
        SELECT FROM pg_ts_dict WHERE dictname = 'stem_@stemmer@' AND dictnamespace = space
    ) THEN  -- PostgreSQL's own stemmers have other stop words.
        CREATE TEXT SEARCH DICTIONARY @schema@.stem_@stemmer@ (
            TEMPLATE = pg_catalog.snowball, LANGUAGE = '@stemmer@'
        );
    END IF;
    IF EXISTS (SELECT FROM @schema@.smgjax_export WHERE format = @format@) THEN
        RETURN;
    END IF;

    -- These are the tables of format 1, which may be there. What follows makes them today's.
    -- `embedding` and `query` are what the index compares. Below 2,000 dimensions they end in one
    -- that gives all items the same length, and is 0 in a query. `v` and `u` are for reranking.
    -- Of a blend, they are one signal's vectors, and `list` is the model's own answer.
    CREATE TABLE IF NOT EXISTS @schema@.items (
        number integer PRIMARY KEY,
        id text NOT NULL,
        popular_rank integer NOT NULL UNIQUE,
        popularity float8 NOT NULL,
        embedding vector NOT NULL,
        v float8[]
    );
    CREATE TABLE IF NOT EXISTS @schema@.users (
        number integer NOT NULL, id text NOT NULL, seen integer[] NOT NULL, query vector, u float8[]
    );
    DROP INDEX IF EXISTS @schema@.items_nearest;
    BEGIN
        ALTER TABLE @schema@.items ALTER embedding TYPE vector;
        ALTER TABLE @schema@.users ALTER query TYPE vector;
    EXCEPTION WHEN feature_not_supported THEN
        NULL;  -- A view reads the column, so its width stays as it is.
    END;
    ALTER TABLE @schema@.smgjax_export ADD load integer, ADD model jsonb;
    ALTER TABLE @schema@.items ADD load integer;
    ALTER TABLE @schema@.users ADD IF NOT EXISTS list integer[], ADD history integer[];
    CREATE INDEX items_by_id ON @schema@.items USING hash (id);
    CREATE INDEX users_by_id ON @schema@.users USING hash (id);

    -- A signal names items once, and gives the formula a column for each of its `metrics`.
    -- `matrices` are numbers in the next two tables, and `input` says which vector or run it reads.
    CREATE TABLE @schema@.signals (
        signal integer, kind text, recent float8, half_life float8, counts boolean, input text,
        metrics text[], matrices integer[], terms float8[], spectrum float8[]
    );
    CREATE TABLE @schema@.vectors (
        matrix integer, number integer, v vector, PRIMARY KEY (matrix, number)
    ) WITH (toast_tuple_target = 8160);
    CREATE TABLE @schema@.sparse_rows (
        matrix integer, number integer, columns integer[], weights real[],
        PRIMARY KEY (matrix, number)
    ) WITH (toast_tuple_target = 8160);
    ALTER TABLE @schema@.vectors ALTER v SET STORAGE MAIN;
    ALTER TABLE @schema@.sparse_rows
        ALTER columns SET STORAGE EXTERNAL, ALTER weights SET STORAGE EXTERNAL;
    CREATE TABLE @schema@.words (word text NOT NULL, number integer);  -- A stop word has no number.
    CREATE INDEX words_by_word ON @schema@.words USING hash (word);

    -- Whoever read the earlier format reads this one, and a view of its function goes on working.
    FOR reader IN
        SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
        FROM pg_class, aclexplode(relacl)
        WHERE oid = '@schema@.items'::regclass AND privilege_type = 'SELECT'
    LOOP
        EXECUTE 'GRANT SELECT ON @schema@.smgjax_export, @schema@.signals, @schema@.vectors, '
            || '@schema@.sparse_rows, @schema@.words TO ' || reader;
    END LOOP;
    earlier := to_regprocedure('@schema@.recommend(text, integer, integer)');
    IF earlier IS NOT NULL THEN
        EXECUTE format('ALTER FUNCTION %s RENAME TO recommend_of_format_1', earlier);
        CREATE OR REPLACE FUNCTION @schema@.recommend_of_format_1(
            user_id text, k integer DEFAULT 10, depth integer DEFAULT NULL
        ) RETURNS TABLE (rank integer, item text, status text, source text)
        LANGUAGE plpgsql STABLE AS $body$ BEGIN
            RETURN QUERY SELECT * FROM @schema@.recommend(user_id, k, nullif(depth, 0));
        END $body$;
    END IF;
END $$;

-- The requests. Each is STABLE, so that all it reads is from one load.

-- The ids of the first K of those items that the filters leave.
CREATE OR REPLACE FUNCTION @schema@.allowed(
    numbers integer[], only_items text[], exclude_items text[], k integer
) RETURNS text[] LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN ARRAY(
        SELECT id FROM (
            SELECT (SELECT id FROM @schema@.items WHERE number = own) FROM unnest(numbers) own OFFSET 0
        ) ids
        WHERE (only_items IS NULL OR id IN (SELECT unnest(only_items)))
            AND (id IN (SELECT unnest(exclude_items))) IS NOT TRUE
        LIMIT k
    );
END $$;

CREATE OR REPLACE FUNCTION @schema@.popular(
    hidden integer[], only_items text[], exclude_items text[], k integer
) RETURNS text[] LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN ARRAY(
        SELECT id FROM @schema@.items
        WHERE number <> ALL (hidden) AND (only_items IS NULL OR id IN (SELECT unnest(only_items)))
            AND (id IN (SELECT unnest(exclude_items))) IS NOT TRUE
        ORDER BY popular_rank LIMIT k
    );
END $$;

CREATE OR REPLACE FUNCTION @schema@.rows_of(ids text[], own_status text, own_source text)
RETURNS TABLE (rank integer, item text, status text, source text) LANGUAGE sql IMMUTABLE AS $$
    SELECT place::integer, id, own_status, own_source FROM unnest(ids) WITH ORDINALITY r (id, place)
$$;

CREATE OR REPLACE FUNCTION @schema@.model_for(k integer, queries boolean DEFAULT NULL) RETURNS jsonb
LANGUAGE plpgsql STABLE AS $$
DECLARE
    own jsonb := (SELECT model FROM @schema@.smgjax_export);
BEGIN
    IF k IS NULL OR k < 1 THEN
        RAISE 'k must be at least 1.';
    ELSIF (own -> 'retrieval')::boolean <> queries THEN
        RAISE 'This model is of %.', CASE WHEN queries THEN 'a log, and has no queries'
            ELSE 'queries and documents, and takes no history' END;
    END IF;
    RETURN own;
END $$;

CREATE OR REPLACE FUNCTION @schema@.score(u float8[], v float8[], popularity float8)
RETURNS float8 LANGUAGE plpgsql STABLE AS $$
DECLARE
    found float8;
BEGIN
    EXECUTE format(
        'SELECT %s FROM (SELECT $1 AS u, $2 AS v, $3 AS popularity, 0::float8 AS lexical) pair',
        coalesce(@schema@.model_for(1) ->> 'score', 'NULL')
    ) INTO found USING u, v, popularity;
    RETURN found;
END $$;

-- An index is used only for a bare, ascending <#> with a LIMIT.
CREATE OR REPLACE FUNCTION @schema@.nearest(query vector, count integer)
RETURNS TABLE (number integer, distance float8)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT AS $$ BEGIN
    RETURN QUERY EXECUTE format(
        'SELECT number, embedding::vector(%s) <#> $1 FROM @schema@.items WHERE load = %s '
        'ORDER BY 2 LIMIT $2', vector_dims(query), (SELECT load FROM @schema@.smgjax_export)
    ) USING query, count;
END $$;

-- A formula of vectors. The index retrieves `depth` items, and BM25 as many, and it orders those.
CREATE OR REPLACE FUNCTION @schema@.by_vector(
    model jsonb, u float8[], query vector, words text, hidden integer[], k integer, depth integer,
    only_items text[], exclude_items text[]
) RETURNS text[] LANGUAGE plpgsql STABLE SET hnsw.ef_search = 40 AS $$
DECLARE
    wanted integer := greatest(k, coalesce(depth, (model -> 'depth')::integer));
    fetched bigint := (wanted::bigint + cardinality(hidden) + coalesce(cardinality(exclude_items), 0))
        * CASE WHEN only_items IS NULL THEN 1 ELSE 4 END;
    ids text[] := '{}';
    numbers integer[]; scores float8[];
BEGIN
    IF query IS NULL THEN
        EXECUTE format('SELECT (%s)::vector FROM (SELECT $1 AS u) own', model ->> 'query')
        INTO query USING u;
    END IF;
    -- HNSW gives at most ef_search rows, which is 40 by default and 1,000 at most, and the seen
    -- items are among them. Where that leaves too few, every item is read.
    IF fetched <= 1000 THEN
        PERFORM set_config('hnsw.ef_search', least(1000, greatest(200, 2 * fetched))::text, true);
        ids := @schema@.allowed(ARRAY(
            SELECT number FROM @schema@.nearest(query, fetched::integer)
            WHERE number <> ALL (hidden) ORDER BY distance, number
        ), only_items, exclude_items, wanted);
    END IF;
    IF cardinality(ids) < wanted THEN
        ids := @schema@.allowed(ARRAY(
            SELECT number FROM @schema@.items WHERE number <> ALL (hidden)
            ORDER BY (embedding <#> query) + 0, number
        ), only_items, exclude_items, wanted);
    END IF;
    IF model ->> 'score' IS NULL THEN
        RETURN ids[:k];
    END IF;
    IF model ? 'postings' THEN
        SELECT bm25.* INTO numbers, scores FROM @schema@.terms_of(words) terms,
            @schema@.times(terms.numbers, terms.scores, (model -> 'postings')::integer) bm25;
        ids := ids || @schema@.allowed(ARRAY(
            SELECT number FROM unnest(numbers, scores) r (number, score)
            WHERE number <> ALL (hidden) ORDER BY score DESC, number
        ), only_items, exclude_items, wanted);
    END IF;
    hidden := ARRAY(
        SELECT (SELECT number FROM @schema@.items WHERE id = own) FROM unnest(ids) own GROUP BY own
    );
    EXECUTE format(
        'SELECT ARRAY(SELECT id FROM (SELECT id, number, $1 AS u, v, popularity, lexical '
        'FROM unnest($2, $3) r (number, lexical) JOIN @schema@.items USING (number)) pairs '
        'ORDER BY %s DESC, number LIMIT $4)', model ->> 'score'
    ) INTO ids USING u, hidden, @schema@.picked(numbers, scores, hidden), k;
    RETURN ids;
END $$;

-- A filter leaves a blend's order as it is. If it leaves too few, every item is put in order.
CREATE OR REPLACE FUNCTION @schema@.by_blend(
    model jsonb, hidden integer[], k integer, only_items text[], exclude_items text[],
    history integer[] DEFAULT NULL, ages float8[] DEFAULT NULL, related boolean DEFAULT false,
    words text DEFAULT NULL, queries vector[] DEFAULT NULL, runs jsonb DEFAULT NULL
) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    size integer := (model -> 'items')::integer;
    count integer := least(size, greatest(k, (model -> 'shortlist')::integer));
    ranked integer[];
    ids text[];
BEGIN
    LOOP
        ranked := @schema@.blended(count, hidden, history, ages, related, words, queries, runs);
        ids := @schema@.allowed(ranked, only_items, exclude_items, k);
        EXIT WHEN cardinality(ids) = k OR cardinality(ranked) < count OR count = size;
        count := size;
    END LOOP;
    RETURN ids;
END $$;

-- `depth` is how many unseen items an index retrieves, where it is used.
CREATE OR REPLACE FUNCTION @schema@.recommend(
    user_id text, k integer DEFAULT 10, depth integer DEFAULT NULL,
    only_items text[] DEFAULT NULL, exclude_items text[] DEFAULT NULL
) RETURNS TABLE (rank integer, item text, status text, source text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    model jsonb := @schema@.model_for(k);
    person @schema@.users;
    ids text[];
BEGIN
    SELECT * INTO person FROM @schema@.users WHERE id = user_id;
    IF person.query IS NULL THEN
        RETURN QUERY SELECT * FROM @schema@.rows_of(
            @schema@.popular(coalesce(person.seen, '{}'), only_items, exclude_items, k),
            CASE WHEN person.id IS NULL THEN 'unknown' ELSE 'filtered_out' END, 'popular'
        );
        RETURN;
    END IF;
    IF person.list IS NOT NULL THEN
        ids := @schema@.allowed(person.list, only_items, exclude_items, k);
    ELSE
        ids := @schema@.by_vector(
            model, person.u, person.query, NULL, person.seen, k, depth, only_items, exclude_items
        );
    END IF;
    IF person.list IS NOT NULL AND cardinality(ids) < k THEN
        IF cardinality(person.history) > 0 THEN
            ids := ids || @schema@.by_blend(
                model, person.seen, k - cardinality(ids), only_items, exclude_items || ids,
                person.history
            );
        ELSE
            RETURN QUERY SELECT r.rank, r.item, r.status,
                CASE WHEN r.rank <= cardinality(ids) THEN 'model' ELSE 'popular' END
            FROM @schema@.rows_of(ids || @schema@.popular(
                person.seen, only_items, exclude_items || ids, k - cardinality(ids)
            ), 'known', NULL) r;
            RETURN;
        END IF;
    END IF;
    RETURN QUERY SELECT * FROM @schema@.rows_of(ids, 'known', 'model');
END $$;

-- The latest item is last, unless `ages` says how long ago each was.
CREATE OR REPLACE FUNCTION @schema@.recommend_for(
    items text[], k integer DEFAULT 10,
    only_items text[] DEFAULT NULL, exclude_items text[] DEFAULT NULL, ages float8[] DEFAULT NULL
) RETURNS TABLE (rank integer, item text, status text, source text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    model jsonb := @schema@.model_for(k, false);
    history integer[]; hidden integer[]; skipped text[]; ids text[];
    u vector;
BEGIN
    IF cardinality(ages) <> cardinality(items) OR array_position(ages, NULL) IS NOT NULL THEN
        RAISE 'The % items of the history need an age each.', cardinality(items);
    END IF;
    SELECT array_agg(number) FILTER (WHERE number IS NOT NULL),
        array_agg(age) FILTER (WHERE number IS NOT NULL), array_agg(own) FILTER (WHERE number IS NULL)
    INTO history, ages, skipped FROM (
        SELECT own, age, (SELECT number FROM @schema@.items i WHERE id = own)
        FROM unnest(items, ages) r (own, age) OFFSET 0
    ) looked_up;
    IF skipped IS NOT NULL THEN
        RAISE NOTICE 'The model does not know these items of the history: %.', skipped;
    END IF;
    hidden := CASE WHEN (model -> 'repeats')::boolean THEN '{}' ELSE coalesce(history, '{}') END;
    IF history IS NULL THEN
        RETURN QUERY SELECT * FROM @schema@.rows_of(
            @schema@.popular(hidden, only_items, exclude_items, k), 'new', 'popular'
        );
        RETURN;
    ELSIF model ? 'formula' THEN
        ids := @schema@.by_blend(model, hidden, k, only_items, exclude_items, history, ages);
    ELSE
        SELECT coalesce(h.u, array_fill(0, ARRAY[(model -> 'widths' -> 0)::integer])::vector) INTO u
        FROM @schema@.signals s, @schema@.of_history(s, history, NULL) h;
        ids := @schema@.by_vector(
            model, u::real[], NULL, NULL, hidden, k, NULL, only_items, exclude_items
        );
    END IF;
    RETURN QUERY SELECT * FROM @schema@.rows_of(ids, 'new', 'model');
END $$;

CREATE OR REPLACE FUNCTION @schema@.similar(
    item_id text, k integer DEFAULT 10,
    only_items text[] DEFAULT NULL, exclude_items text[] DEFAULT NULL
) RETURNS TABLE (rank integer, item text, status text, source text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    model jsonb := @schema@.model_for(k);
    among integer := model -> 'similar';
    own integer[] := ARRAY(SELECT number FROM @schema@.items WHERE id = item_id);
    u vector := (SELECT v FROM @schema@.vectors WHERE matrix = among AND number = own[1]);
    ids text[];
BEGIN
    IF own = '{}' THEN
        RAISE NOTICE 'The model does not know the item %.', item_id;
    ELSIF among IS NULL THEN
        ids := @schema@.by_blend(model, own, k, only_items, exclude_items, own, related => true);
    ELSIF u IS NOT NULL THEN
        ids := @schema@.allowed(ARRAY(
            SELECT number FROM @schema@.vectors WHERE matrix = among AND number <> own[1]
            ORDER BY v <=> u, number
            LIMIT CASE WHEN only_items IS NULL THEN k::bigint + coalesce(cardinality(exclude_items), 0) END
        ), only_items, exclude_items, k);
    END IF;
    RETURN QUERY SELECT * FROM @schema@.rows_of(
        coalesce(ids, @schema@.popular(own, only_items, exclude_items, k)), 'new',
        CASE WHEN ids IS NULL THEN 'popular' ELSE 'model' END
    );
END $$;

-- A blend of several models takes the others' vectors as `more_vectors`, in the order of
-- `model -> 'models'` in smgjax_export. `runs` is as in {"a run": {"a document": 12.5}}.
CREATE OR REPLACE FUNCTION @schema@.search(
    query_text text, query_vector vector DEFAULT NULL, k integer DEFAULT 10,
    only_items text[] DEFAULT NULL, exclude_items text[] DEFAULT NULL,
    more_vectors vector[] DEFAULT NULL, runs jsonb DEFAULT NULL
) RETURNS TABLE (rank integer, item text, status text, source text)
LANGUAGE plpgsql STABLE SET search_path FROM CURRENT SET jit = off AS $$
DECLARE
    model jsonb := @schema@.model_for(k, true);
    queries vector[] := ARRAY[query_vector] || more_vectors;
    ids text[];
BEGIN
    FOR place IN 1..jsonb_array_length(model -> 'widths') LOOP
        IF vector_dims(queries[place]) IS DISTINCT FROM (model -> 'widths' -> (place - 1))::integer THEN
            RAISE 'The model needs vectors of the query with these dimensions: %.', model -> 'widths';
        END IF;
    END LOOP;
    IF model ? 'formula' THEN
        ids := @schema@.by_blend(
            model, '{}', k, only_items, exclude_items,
            words => query_text, queries => queries, runs => runs
        );
    ELSE
        ids := @schema@.by_vector(
            model, query_vector::real[], NULL, query_text, '{}', k, NULL, only_items, exclude_items
        );
    END IF;
    RETURN QUERY SELECT * FROM @schema@.rows_of(ids, 'new', 'model');
END $$;

-- The signals of a blend. Items are numbered in the order that settles ties. A sparse row is an
-- array of `numbers` beside one of `scores`.

CREATE OR REPLACE FUNCTION @schema@.standardised(x float8, mean float8, spread float8, most float8)
RETURNS float8 LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN spread <= 1e-6 * most THEN 0 ELSE (x - mean) / spread END
$$;
CREATE OR REPLACE FUNCTION @schema@.halved(age float8, half_life float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN half_life = 0 THEN 1 ELSE 2 ^ -least(age / half_life, 40) END
$$;
-- pgvector raises an error where a product underflows.
CREATE OR REPLACE FUNCTION @schema@.stretched(v vector, by float8) RETURNS vector
LANGUAGE sql IMMUTABLE AS $$
    SELECT v * array_fill(CASE WHEN abs(by) < 1e-13 THEN 0 ELSE by END, ARRAY[vector_dims(v)])::vector
$$;

-- A sparse row times a dense matrix, or times its rows' directions.
CREATE OR REPLACE FUNCTION @schema@.summed(
    numbers integer[], scores float8[], by integer, units boolean DEFAULT false
) RETURNS vector LANGUAGE plpgsql STABLE AS $$ BEGIN
    RETURN (
        SELECT sum(@schema@.stretched(v, CASE WHEN units THEN score / vector_norm(v) ELSE score END))
        FROM unnest(numbers, scores) r (number, score), LATERAL (
            SELECT v FROM @schema@.vectors m WHERE matrix = by AND m.number = r.number OFFSET 0
        ) own
    );
END $$;

-- A sparse row times a sparse matrix.
CREATE OR REPLACE FUNCTION @schema@.times(INOUT numbers integer[], INOUT scores float8[], by integer)
LANGUAGE plpgsql STABLE AS $$ BEGIN
    SELECT array_agg(number), array_agg(total) INTO numbers, scores FROM (
        SELECT entry.number, sum(score * weight) AS total
        FROM unnest(numbers, scores) r (number, score), LATERAL (
            SELECT unnest(columns) AS number, unnest(weights) AS weight
            FROM @schema@.sparse_rows m WHERE matrix = by AND m.number = r.number
        ) entry GROUP BY entry.number
    ) sums;
END $$;

-- The vector that WALS gives a history: conjugate gradients, with an unknown for each of its items.
CREATE OR REPLACE FUNCTION @schema@.solved(s @schema@.signals, numbers integer[], scores float8[])
RETURNS vector LANGUAGE plpgsql STABLE AS $$
DECLARE
    alpha float8 := s.terms[3];
    held vector[]; inverse vector; image vector; u vector;
    weights float8[]; scales float8[]; residuals float8[]; direction float8[]; moved float8[];
    ridge float8; size float8; first_size float8; next_size float8; step float8;
BEGIN
    SELECT array_agg(v), array_agg(score),
        s.terms[2] * (1 + (alpha - 1) * sum(score) / s.terms[1]) ^ s.terms[4]
    INTO held, weights, ridge
    FROM unnest(numbers, scores) r (number, score), LATERAL (
        SELECT v FROM @schema@.vectors m WHERE matrix = s.matrices[1] AND m.number = r.number OFFSET 0
    ) own;
    IF held IS NULL THEN
        RETURN NULL;
    END IF;
    inverse := ARRAY(SELECT 1 / (x + ridge) FROM unnest(s.spectrum) x);
    SELECT array_agg(x), array_agg(alpha), array_agg(alpha * x), sum(alpha * alpha * x)
    INTO scales, residuals, direction, size FROM (
        SELECT 1 / (1 / w + (alpha - 1) * inner_product(v * inverse, v)) AS x
        FROM unnest(held, weights) h (v, w)
    ) diagonal;
    first_size := size;
    FOR attempt IN 1..60 LOOP
        SELECT sum(@schema@.stretched(v, p)) * inverse INTO image FROM unnest(held, direction) h (v, p);
        SELECT array_agg(q), size / sum(p * q) INTO moved, step FROM (
            SELECT p, p / w + (alpha - 1) * inner_product(v, image) AS q
            FROM unnest(held, weights, direction) h (v, w, p)
        ) images;
        u := coalesce(u + @schema@.stretched(image, step), @schema@.stretched(image, step));
        SELECT array_agg(r - step * q), sum((r - step * q) ^ 2 * x) INTO residuals, next_size
        FROM unnest(residuals, moved, scales) h (r, q, x);
        EXIT WHEN next_size < 1e-11 * first_size;
        direction := ARRAY(
            SELECT r * x + next_size / size * p FROM unnest(residuals, scales, direction) h (r, x, p)
        );
        size := next_size;
    END LOOP;
    RETURN u;
END $$;

-- What a signal makes of a basket: a sparse row of scores, or a vector.
CREATE OR REPLACE FUNCTION @schema@.of_history(
    s @schema@.signals, history integer[], ages float8[],
    OUT numbers integer[], OUT scores float8[], OUT u vector
) LANGUAGE plpgsql STABLE AS $$ BEGIN
    SELECT array_agg(number), array_agg(weight) INTO numbers, scores FROM (
        SELECT number, CASE WHEN s.counts THEN sum(weight) ELSE max(weight) END AS weight FROM (
            SELECT number,
                @schema@.halved(rank() OVER (ORDER BY coalesce(age, -place)) - 1, s.recent)
                * @schema@.halved(coalesce(age - min(age) OVER (), 0), s.half_life) AS weight
            FROM unnest(history, ages) WITH ORDINALITY h (number, age, place)
        ) weighted GROUP BY number
    ) merged;
    CASE s.kind
    WHEN 'rows' THEN
        SELECT * INTO numbers, scores FROM @schema@.times(numbers, scores, s.matrices[1]);
    WHEN 'vectors' THEN
        u := @schema@.summed(numbers, scores, s.matrices[2]);
    WHEN 'fold_in' THEN
        u := @schema@.stretched(
            @schema@.summed(numbers, scores, s.matrices[2]),
            1 / greatest(vector_norm(@schema@.summed(numbers, scores, s.matrices[1])), 1e-12)
        );
    WHEN 'wals' THEN
        u := @schema@.solved(s, numbers, scores);
    WHEN 'own' THEN
        NULL;
    END CASE;
END $$;

-- A text's known terms and their counts, as the model's BM25 reads them.
CREATE OR REPLACE FUNCTION @schema@.terms_of(words text, OUT numbers integer[], OUT scores float8[])
LANGUAGE plpgsql STABLE AS $$
DECLARE
    rules jsonb := (SELECT model -> 'words' FROM @schema@.smgjax_export);
    stemmer regdictionary := rules ->> 'stemmer';
    unspaced text := rules ->> 'unspaced';
    tokens text[];
BEGIN
    IF unspaced IS NOT NULL THEN
        words := normalize(words, NFKC);
        tokens := ARRAY(
            SELECT substr(run[1], place, size)
            FROM regexp_matches(words, unspaced, 'g') run, generate_series(1, 2) size,
                generate_series(1, length(run[1]) + 1 - size) place
        );
        words := regexp_replace(words, unspaced, ' ', 'g');
    END IF;
    words := translate(words, rules ->> 'upper', rules ->> 'lower');
    tokens := tokens || ARRAY(SELECT word[1] FROM regexp_matches(words, rules ->> 'word', 'g') word);
    SELECT array_agg(number), array_agg(count) INTO numbers, scores FROM (
        SELECT number, count(*)::float8 FROM unnest(tokens) token, LATERAL (
            SELECT number FROM @schema@.words
            WHERE word = coalesce((ts_lexize(stemmer, token))[1], token) AND number IS NOT NULL
            OFFSET 0
        ) term
        WHERE NOT EXISTS (SELECT FROM @schema@.words WHERE word = token AND number IS NULL OFFSET 0)
        GROUP BY number
    ) counted;
END $$;

-- A softmax over the 100 rows with the highest cosine, plus `lexical` times their scores' shares.
CREATE OR REPLACE FUNCTION @schema@.softmax_of_best(
    u vector, among integer, temperature float8, lexical float8,
    INOUT numbers integer[], INOUT scores float8[]
) LANGUAGE plpgsql STABLE SET enable_nestloop = off AS $$
DECLARE
    most float8 := (SELECT max(x) FROM unnest(scores) x);
BEGIN
    SELECT array_agg(number), array_agg(share) INTO numbers, scores FROM (
        SELECT number, weight / sum(weight) OVER () AS share FROM (
            SELECT number, exp(greatest(-40, (total - max(total) OVER ()) / temperature)) AS weight
            FROM (
                SELECT number, 1 - (v <=> u) + coalesce(lexical * score / most, 0) AS total
                FROM @schema@.vectors LEFT JOIN unnest(numbers, scores) r (number, score) USING (number)
                WHERE matrix = among AND vector_norm(u) > 0 ORDER BY total DESC LIMIT 100
            ) best
        ) weighted
    ) shares;
END $$;

-- Likewise for a query. `numbers` and `scores` come in as its terms.
CREATE OR REPLACE FUNCTION @schema@.of_query(
    s @schema@.signals, INOUT numbers integer[], INOUT scores float8[], INOUT u vector
) LANGUAGE plpgsql STABLE AS $$ BEGIN
    IF s.kind = 'dense' THEN
        RETURN;
    END IF;
    SELECT * INTO numbers, scores FROM @schema@.times(numbers, scores, s.matrices[2]);  -- BM25
    IF s.kind <> 'lexical' THEN
        SELECT * INTO numbers, scores
        FROM @schema@.softmax_of_best(u, s.matrices[1], s.terms[1], s.terms[2], numbers, scores);
    END IF;
    u := CASE WHEN s.kind = 'feedback' THEN @schema@.summed(numbers, scores, s.matrices[1], true) END;
    FOR step IN 3..cardinality(s.matrices) LOOP
        SELECT * INTO numbers, scores FROM @schema@.times(numbers, scores, s.matrices[step]);
    END LOOP;
END $$;

-- Another engine's scores, by document.
CREATE OR REPLACE FUNCTION @schema@.of_run(run jsonb, OUT numbers integer[], OUT scores float8[])
LANGUAGE plpgsql STABLE AS $$ BEGIN
    SELECT array_agg(number), array_agg(share) INTO numbers, scores FROM (
        SELECT number, 0.01 + coalesce(
            (x - min(x) OVER ()) / nullif(max(x) OVER () - min(x) OVER (), 0), 0
        ) AS share
        FROM jsonb_each_text(run), CAST(value AS float8) x, @schema@.items WHERE id = key
    ) shares;
END $$;

-- A signal's best items that are not hidden. Row 0 of counts is in that order already.
CREATE OR REPLACE FUNCTION @schema@.named(
    s @schema@.signals, numbers integer[], scores float8[], u vector, hidden integer[], count integer
) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$ BEGIN
    IF s.kind = 'counts' THEN
        RETURN ARRAY(
            SELECT own FROM @schema@.sparse_rows,
                unnest(columns[:count + cardinality(hidden)]) WITH ORDINALITY r (own, place)
            WHERE matrix = s.matrices[1] AND number = 0 AND own <> ALL (hidden)
            ORDER BY place LIMIT count
        );
    ELSIF s.metrics[1] IS NULL THEN
        RETURN ARRAY(
            SELECT number FROM unnest(numbers, scores) r (number, score)
            WHERE score <> 0 AND number <> ALL (hidden) ORDER BY score DESC, number LIMIT count
        );
    END IF;
    RETURN ARRAY(
        SELECT number FROM @schema@.vectors
        WHERE matrix = s.matrices[1] AND number <> ALL (hidden) AND vector_norm(u) > 0
        ORDER BY CASE WHEN s.kind IN ('dense', 'feedback') THEN v <=> u ELSE v <#> u END, number
        LIMIT count
    );
END $$;

CREATE OR REPLACE FUNCTION @schema@.picked(numbers integer[], scores float8[], shortlist integer[])
RETURNS float8[] LANGUAGE plpgsql STABLE SET enable_nestloop = off AS $$ BEGIN
    RETURN ARRAY(
        SELECT coalesce(score, 0) FROM unnest(shortlist) WITH ORDINALITY l (number, place)
        LEFT JOIN unnest(numbers, scores) r (number, score) USING (number) ORDER BY place
    );
END $$;

-- A signal's values on a shortlist. Row 1 of counts has every item's.
CREATE OR REPLACE FUNCTION @schema@.valued(
    s @schema@.signals, metric text, numbers integer[], scores float8[], u vector, shortlist integer[]
) RETURNS float8[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    held vector[];
BEGIN
    IF s.kind = 'counts' THEN
        SELECT weights INTO scores FROM @schema@.sparse_rows WHERE matrix = s.matrices[1] AND number = 1;
        RETURN ARRAY(SELECT scores[number + 1] FROM unnest(shortlist) number);
    ELSIF metric IS NULL OR coalesce(vector_norm(u), 0) = 0 THEN
        RETURN @schema@.picked(CASE WHEN metric IS NULL THEN numbers END, scores, shortlist);
    END IF;
    held := ARRAY(
        SELECT coalesce(
            (SELECT v FROM @schema@.vectors WHERE matrix = s.matrices[1] AND number = own), u - u
        ) FROM unnest(shortlist) own
    );
    IF metric IN ('dot', 'cos', 'l2_distance') THEN
        RETURN ARRAY(
            SELECT CASE metric WHEN 'dot' THEN inner_product(u, v)
                WHEN 'cos' THEN coalesce(nullif(1 - (u <=> v), 'NaN'), 0) ELSE u <-> v END
            FROM unnest(held) v
        );
    END IF;
    EXECUTE format(
        'SELECT ARRAY(SELECT %s FROM (SELECT $1::real[]::float8[] AS u, own::real[]::float8[] AS v '
        'FROM unnest($2) own OFFSET 0) pairs)', metric
    ) INTO scores USING u, held;
    RETURN scores;
END $$;

-- The signals take turns to name `count` items, of which the formula orders the first 200.
-- With `related`, only the signals that lead from an item to others count.
CREATE OR REPLACE FUNCTION @schema@.blended(
    count integer, hidden integer[], history integer[], ages float8[], related boolean,
    words text, queries vector[], runs jsonb
) RETURNS integer[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    model jsonb := (SELECT e.model FROM @schema@.smgjax_export e);
    s @schema@.signals;
    own_numbers integer[]; own_scores float8[]; u vector;
    terms integer[]; counts float8[];
    named integer[] := '{}'; turns integer[] := '{}'; own integer[]; longest integer := 0;
    -- Each signal's sparse row is a slice of these two.
    numbers integer[] := '{}'; scores float8[] := '{}'; ends integer[] := '{0}';
    vectors vector[]; silent boolean[];
    ranked integer[]; listed integer; metric text; columns float8[] := '{}'; size float8;
BEGIN
    IF words IS NOT NULL AND model ? 'words' THEN
        SELECT * INTO terms, counts FROM @schema@.terms_of(words);
    END IF;
    FOR s IN SELECT * FROM @schema@.signals ORDER BY signal LOOP
        silent[s.signal] := related AND s.kind IN ('counts', 'own', 'list');
        IF silent[s.signal] OR s.kind = 'counts' THEN
            SELECT NULL, NULL, NULL INTO own_numbers, own_scores, u;
        ELSIF s.kind = 'list' THEN
            SELECT *, NULL INTO own_numbers, own_scores, u FROM @schema@.of_run(runs -> s.input);
        ELSIF (model -> 'retrieval')::boolean THEN
            SELECT * INTO own_numbers, own_scores, u
            FROM @schema@.of_query(s, terms, counts, queries[s.input::integer]);
        ELSE
            SELECT * INTO own_numbers, own_scores, u FROM @schema@.of_history(s, history, ages);
        END IF;
        vectors[s.signal] := u;
        numbers := numbers || own_numbers;
        scores := scores || own_scores;
        ends := ends || cardinality(numbers);
        CONTINUE WHEN silent[s.signal];
        own := @schema@.named(s, own_numbers, own_scores, u, hidden, count);
        named := named || own;
        turns := turns || ARRAY(SELECT generate_series(1, cardinality(own)));
        longest := greatest(longest, cardinality(own));
    END LOOP;
    IF longest < count AND ((model -> 'fills')::boolean OR cardinality(numbers) = 0) THEN
        own := ARRAY(
            SELECT number FROM @schema@.items WHERE number <> ALL (hidden) ORDER BY number LIMIT count
        );
        named := named || own;
        turns := turns || ARRAY(SELECT count + generate_series(1, cardinality(own)));
    END IF;
    SELECT array_agg(number ORDER BY turn, number),
        least((model -> 'shortlist')::integer,
            pg_catalog.count(*) FILTER (WHERE turn <= count OR number < (model -> 'known')::integer))
    INTO ranked, listed FROM (
        SELECT number, min(turn) AS turn FROM unnest(named, turns) n (number, turn)
        GROUP BY number ORDER BY 2, 1 LIMIT count
    ) firsts;
    IF listed = 0 THEN
        RETURN coalesce(ranked, '{}');
    END IF;

    own := ranked[:listed];
    FOR s IN SELECT * FROM @schema@.signals ORDER BY signal LOOP
        FOREACH metric IN ARRAY s.metrics LOOP
            columns := columns || CASE WHEN silent[s.signal] THEN array_fill(0::float8, ARRAY[listed])
            ELSE @schema@.valued(
                s, metric, numbers[ends[s.signal] + 1:ends[s.signal + 1]],
                scores[ends[s.signal] + 1:ends[s.signal + 1]], vectors[s.signal], own
            ) END;
        END LOOP;
    END LOOP;
    size := (SELECT pg_catalog.count(DISTINCT x) FROM unnest(history) x)
        + (SELECT coalesce(sum(x), 0) FROM unnest(counts) x);
    EXECUTE model ->> 'formula' INTO own USING own, columns, listed, size;
    RETURN own || ranked[listed + 1:];
END $$;

-- The operators. PostgreSQL raises an error where a number underflows, so what would vanish in
-- float32 is cut off first.
CREATE OR REPLACE FUNCTION @schema@.sqrt(x float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN x <= 1e-24 THEN 0 ELSE pg_catalog.sqrt(greatest(x, 0)) END
$$;
CREATE OR REPLACE FUNCTION @schema@.divide(x float8, y float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(y) <= 1e-12 THEN 0 ELSE x / nullif(y, 0) END
$$;
CREATE OR REPLACE FUNCTION @schema@.power(x float8, y float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(x) <= 1e-12 THEN 0
    ELSE exp(greatest(-104, least(89, y * ln(greatest(abs(x), 1e-12))))) END
$$;
CREATE OR REPLACE FUNCTION @schema@.square(x float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(x) < 1e-30 THEN 0 ELSE x * x END
$$;
CREATE OR REPLACE FUNCTION @schema@.softplus(x float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN x < -20 THEN exp(greatest(x, -104))
    ELSE greatest(x, 0) + ln(1 + exp(-least(abs(x), 104))) END
$$;
CREATE OR REPLACE FUNCTION @schema@.symlog(x float8) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT CASE WHEN abs(x) < 1e-8 THEN x ELSE sign(x) * ln(1 + abs(x)) END
$$;
CREATE OR REPLACE FUNCTION @schema@.add(a float8[], b float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(x + y) FROM unnest(a, b) AS t (x, y)
$$;
CREATE OR REPLACE FUNCTION @schema@.sub(a float8[], b float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(x - y) FROM unnest(a, b) AS t (x, y)
$$;
CREATE OR REPLACE FUNCTION @schema@.hadamard(a float8[], b float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(CASE WHEN abs(x * y) < 1e-45 THEN 0 ELSE x * y END)
    FROM unnest(a, b) AS t (x, y)
$$;
CREATE OR REPLACE FUNCTION @schema@.scale(a float8[], c float8) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(c * x) FROM unnest(a) AS x
$$;
CREATE OR REPLACE FUNCTION @schema@.neg(a float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.scale(a, -1)
$$;
CREATE OR REPLACE FUNCTION @schema@.dot(a float8[], b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sum(x * y) FROM unnest(a, b) AS t (x, y)
$$;
CREATE OR REPLACE FUNCTION @schema@.l1_norm(a float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sum(abs(x)) FROM unnest(a) AS x
$$;
CREATE OR REPLACE FUNCTION @schema@.l2_norm(a float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.sqrt(sum(x * x)) FROM unnest(a) AS x
$$;
CREATE OR REPLACE FUNCTION @schema@.l1_distance(a float8[], b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT sum(abs(x - y)) FROM unnest(a, b) AS t (x, y)
$$;
CREATE OR REPLACE FUNCTION @schema@.l2_distance(a float8[], b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.l2_norm(@schema@.sub(a, b))
$$;
CREATE OR REPLACE FUNCTION @schema@.cos(a float8[], b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.divide(@schema@.dot(a, b), @schema@.l2_norm(a) * @schema@.l2_norm(b))
$$;
CREATE OR REPLACE FUNCTION @schema@.unit(a float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.scale(a, @schema@.divide(1, @schema@.l2_norm(a)))
$$;
CREATE OR REPLACE FUNCTION @schema@.project(a float8[], b float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT @schema@.scale(b, @schema@.divide(@schema@.dot(a, b), @schema@.dot(b, b)))
$$;
CREATE OR REPLACE FUNCTION @schema@.abs(a float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT array_agg(pg_catalog.abs(x)) FROM unnest(a) AS x
$$;

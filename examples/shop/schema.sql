CREATE TABLE products (
    id INTEGER PRIMARY KEY,
    slug TEXT NOT NULL UNIQUE,
    cents INTEGER NOT NULL,
    stock INTEGER NOT NULL
);

CREATE TABLE orders (
    id INTEGER PRIMARY KEY,
    product INTEGER NOT NULL REFERENCES products,
    quantity INTEGER NOT NULL
);

INSERT INTO products (slug, cents, stock)
VALUES ('kettle', 4500, 10), ('teapot', 2800, 5), ('mug', 900, 40);

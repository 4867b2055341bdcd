PRAGMA user_version = 1;
CREATE TABLE orders (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE changes (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
INSERT INTO orders VALUES (1, '{"kind":"kill","scope":{"kind":"thread","name":"t"},"label":"cart","placed_at":1798200000.0,"limit":null,"until":null,"victims":["t"]}');
INSERT INTO orders VALUES (2, '{"kind":"throttle","scope":{"kind":"model","name":"m"},"label":"model:m","placed_at":1798200001.0,"limit":2,"until":32503680000.0,"victims":[]}');
INSERT INTO changes VALUES (1, '{"placed":[{"kind":"throttle","scope":{"kind":"model","name":"m"},"label":"model:m","placed_at":1798200001.0,"limit":2,"until":32503680000.0,"victims":[]}],"lifted":[]}');

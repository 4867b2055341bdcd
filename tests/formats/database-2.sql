PRAGMA user_version = 2;
CREATE TABLE orders (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE changes (position INTEGER PRIMARY KEY, body TEXT NOT NULL);
CREATE TABLE startups (
    position INTEGER PRIMARY KEY, runtime TEXT NOT NULL, folder TEXT NOT NULL, tokens INTEGER NOT NULL, cost REAL
);
INSERT INTO orders VALUES (1, '{"kind":"waves","scope":{"kind":"all","name":""},"label":"all","placed_at":1798200000.0,"limit":8,"until":null,"victims":[],"auto":false,"hours":null,"gap":30.0,"confirm":false,"tool_class":null,"caps":[],"source":"operator"}');
INSERT INTO orders VALUES (2, '{"kind":"throttle","scope":{"kind":"provider","name":"zai"},"label":"provider:zai","placed_at":1798200001.0,"limit":null,"until":null,"victims":[],"auto":true,"hours":{"start":780,"end":1080},"gap":0.0,"confirm":false,"tool_class":null,"caps":[],"source":"operator"}');
INSERT INTO orders VALUES (3, '{"kind":"budget","scope":{"kind":"all","name":""},"label":"all","placed_at":1798200002.0,"limit":null,"until":null,"victims":[],"auto":false,"hours":null,"gap":0.0,"confirm":false,"tool_class":null,"caps":[["tokens",5000000.0],["usd",20.0]],"source":"operator"}');
INSERT INTO orders VALUES (4, '{"kind":"tools","scope":{"kind":"all","name":""},"label":"all","placed_at":1798200003.0,"limit":null,"until":null,"victims":[],"auto":false,"hours":null,"gap":0.0,"confirm":true,"tool_class":"external","caps":[],"source":"operator"}');
INSERT INTO orders VALUES (5, '{"kind":"guard","scope":{"kind":"all","name":""},"label":"all","placed_at":1798200004.0,"limit":null,"until":null,"victims":[],"auto":false,"hours":null,"gap":0.0,"confirm":false,"tool_class":null,"caps":[],"source":"operator"}');
INSERT INTO changes VALUES (1, '{"placed":[],"lifted":[],"repair":"revert 0a","about":"cart"}');
INSERT INTO startups VALUES (1, 'codex', '/shop', 70000, 0.35);

BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('1');
CREATE TABLE job_inputs (
	job_id TEXT NOT NULL, 
	ref TEXT NOT NULL, 
	PRIMARY KEY (job_id, ref), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "job_inputs" VALUES('41fa6037da6f','job:85fca0215af3');
INSERT INTO "job_inputs" VALUES('41fa6037da6f','upload:42ce94491371');
INSERT INTO "job_inputs" VALUES('293c6788aa69','job:41fa6037da6f');
CREATE TABLE jobs (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	kind TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	state TEXT NOT NULL, 
	needs TEXT NOT NULL, 
	priority INTEGER NOT NULL, 
	processes INTEGER NOT NULL, 
	attempt INTEGER NOT NULL, 
	losses INTEGER NOT NULL, 
	last_report BIGINT NOT NULL, 
	log_lines BIGINT NOT NULL, 
	metric_lines BIGINT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	lease_ends DOUBLE, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	name TEXT, 
	idempotency_key TEXT, 
	request_digest TEXT, 
	queue TEXT, 
	worker_id TEXT, 
	worker TEXT, 
	error TEXT, 
	spec JSON NOT NULL, 
	waiting_for JSON NOT NULL, 
	progress JSON, 
	result JSON, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'85fca0215af3','vocab','local','succeeded','prepare',0,1,1,0,1,2,1,1.7982001595794711113e+09,NULL,1798200160.66144,1.79820016074484372134e+09,'words','431443971c6147b4b99937bf1ae55ffd','5795f0c73f75de2f02260b818e8f6422b72990ba162bc6f33b70984d61dc69a9',NULL,NULL,'claimer',NULL,'{"inputs": ["corpus.txt"]}','[]',NULL,'{"vocab_size": 7}');
INSERT INTO "jobs" VALUES(2,'41fa6037da6f','prepare','local','queued','prepare',0,1,0,0,0,0,0,1.79820015968725585931e+09,NULL,NULL,NULL,NULL,'83f40e234bc746599d05177d44a7efc3','fe599ebbab07f0454df639c00927907152326e5cf642a6ee72ea5bd9498c8c7c','prepare',NULL,NULL,NULL,'{"inputs": ["upload:42ce94491371"], "tokenizer": "job:85fca0215af3"}','[]',NULL,NULL);
INSERT INTO "jobs" VALUES(3,'293c6788aa69','train','local','queued','train',3,1,0,0,0,0,0,1.79820016047632336621e+09,NULL,NULL,NULL,NULL,'4683a209b3814c4d9247360bb72cc09b','ea1a132108daf4f8041b6711ef9ab2419e54e7bd9139919826102532c5495169',NULL,NULL,NULL,NULL,'{"dataset": "job:41fa6037da6f", "steps": 10}','["41fa6037da6f"]',NULL,NULL);
CREATE TABLE logs (
	job_id TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	time DOUBLE NOT NULL, 
	attempt INTEGER NOT NULL, 
	level TEXT NOT NULL, 
	message TEXT NOT NULL, 
	PRIMARY KEY (job_id, number), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "logs" VALUES('85fca0215af3',1,1.79820016067959356307e+09,1,'info','Attempt 1 starts on claimer.');
INSERT INTO "logs" VALUES('85fca0215af3',2,1.79820016075193405153e+09,1,'info','Succeeded.');
CREATE TABLE metrics (
	job_id TEXT NOT NULL, 
	number BIGINT NOT NULL, 
	attempt INTEGER NOT NULL, 
	split TEXT NOT NULL, 
	step BIGINT NOT NULL, 
	figures JSON NOT NULL, 
	PRIMARY KEY (job_id, number), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "metrics" VALUES('85fca0215af3',1,1,'train',1,'{"masked_lm_loss": 2.5}');
CREATE TABLE tokens (
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	PRIMARY KEY (name), 
	UNIQUE (digest)
);
INSERT INTO "tokens" VALUES('env-admin','94afbad5df2edb34331802ca7c446a9a0a0ebe75c8445bb4a16d782c3de41150','admin',1.79820016077806448936e+09,NULL);
CREATE TABLE uploads (
	number INTEGER NOT NULL PRIMARY KEY AUTOINCREMENT, 
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	files INTEGER NOT NULL, 
	bytes BIGINT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "uploads" VALUES(1,'42ce94491371','vocab.txt','local',1,310,1.79820015964821624749e+09);
CREATE TABLE workers (
	id TEXT NOT NULL, 
	name TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	can JSON NOT NULL, 
	gpus JSON NOT NULL, 
	cores INTEGER NOT NULL, 
	shared_disk BOOLEAN NOT NULL, 
	seen_at DOUBLE NOT NULL, 
	PRIMARY KEY (id)
);
INSERT INTO "workers" VALUES('ee00aa048550','claimer','local','["prepare", "train"]','[]',2,0,1.79820016074402523045e+09);
CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, idempotency_key);
CREATE INDEX jobs_by_worker ON jobs (worker_id);
CREATE INDEX jobs_by_turn ON jobs (queue, processes, priority DESC, number);
CREATE INDEX jobs_by_owner ON jobs (owner, number);
CREATE INDEX jobs_by_state ON jobs (state, number);
CREATE INDEX jobs_by_kind ON jobs (kind, number);
CREATE INDEX jobs_by_owner_state ON jobs (owner, state, number);
CREATE INDEX jobs_by_owner_kind ON jobs (owner, kind, number);
CREATE INDEX jobs_by_state_kind ON jobs (state, kind, number);
CREATE INDEX jobs_by_owner_state_kind ON jobs (owner, state, kind, number);
CREATE INDEX job_inputs_by_ref ON job_inputs (ref);
CREATE INDEX metrics_by_step ON metrics (job_id, split, step);
CREATE INDEX uploads_by_owner ON uploads (owner, number);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
INSERT INTO "sqlite_sequence" VALUES('uploads',1);
COMMIT;

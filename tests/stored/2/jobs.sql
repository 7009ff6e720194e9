BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('2');
CREATE TABLE job_inputs (
	job_id TEXT NOT NULL, 
	ref TEXT NOT NULL, 
	PRIMARY KEY (job_id, ref), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "job_inputs" VALUES('a96bb3aa6d38','upload:fefbf8a179fe');
INSERT INTO "job_inputs" VALUES('a664ecb81374','upload:fefbf8a179fe');
INSERT INTO "job_inputs" VALUES('1cc553e090bc','job:a664ecb81374');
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
	result JSON, has_shards BOOLEAN, location TEXT, runner_job JSON, dataflow JSON, needs_settling BOOLEAN, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'a96bb3aa6d38','prepare','local','succeeded','prepare',0,1,1,0,1,2,0,1.79821268246767759324e+09,NULL,1.7982126829880690574e+09,1798212683.191,NULL,'6f8796f7b74e4dbd89cfabc4793558f2','77dc12833db66057dc2875ca35db8834cd3a685ecb65c6c613e0d038ad3d7cbf',NULL,NULL,'claimer',NULL,'{"inputs": ["gs://b/text"], "runner": "DataflowRunner", "tokenizer": "upload:fefbf8a179fe"}','[]',NULL,'{"examples": 7}',NULL,'gs://b/made/a96bb3aa6d38','{"id": "2026-01-01_00_00_00-1", "state": "succeeded", "url": "https://console.test/1"}','{"project": "my-project", "region": "my-region", "name": "maskmill-87d644bb68c597802947", "endpoint": null, "anonymous": false}',NULL);
INSERT INTO "jobs" VALUES(2,'a664ecb81374','prepare','local','queued','prepare',0,1,0,0,0,0,0,1.7982126832931838035e+09,NULL,NULL,NULL,NULL,'0de920dfa37a4d6bba180c2906c59581','5a66507295efb93ed717e934f83fc54873402838360cf9552aba99ea901e9960','prepare',NULL,NULL,NULL,'{"inputs": ["gs://b/text"], "tokenizer": "upload:fefbf8a179fe"}','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
INSERT INTO "jobs" VALUES(3,'1cc553e090bc','train','local','queued','train',0,1,0,0,0,0,0,1.79821268340671205519e+09,NULL,NULL,NULL,NULL,'06c13d7eca13496ebe01d33cb508876e','a6efd70031d9246ca7f3a37b03d1b32e05e8656828bfc44e83550f48deac1242',NULL,NULL,NULL,NULL,'{"dataset": "job:a664ecb81374"}','["a664ecb81374"]',NULL,NULL,NULL,NULL,NULL,NULL,NULL);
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
INSERT INTO "logs" VALUES('a96bb3aa6d38',1,1.7982126830455262661e+09,1,'info','Attempt 1 starts on claimer.');
INSERT INTO "logs" VALUES('a96bb3aa6d38',2,1.79821268320086574557e+09,1,'info','Succeeded.');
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
CREATE TABLE tokens (
	name TEXT NOT NULL, 
	digest TEXT NOT NULL, 
	role TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	revoked_at DOUBLE, 
	PRIMARY KEY (name), 
	UNIQUE (digest)
);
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
INSERT INTO "uploads" VALUES(1,'fefbf8a179fe','vocab.txt','local',1,11162,1.7982126822641105652e+09);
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
INSERT INTO "workers" VALUES('7407bd912619','claimer','local','["prepare", "train"]','[]',2,0,1.79821268318160986895e+09);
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
CREATE INDEX jobs_to_settle ON jobs (needs_settling);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('uploads',1);
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
COMMIT;

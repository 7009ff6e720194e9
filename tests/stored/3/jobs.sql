BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('3');
CREATE TABLE job_inputs (
	job_id TEXT NOT NULL, 
	ref TEXT NOT NULL, 
	PRIMARY KEY (job_id, ref), 
	FOREIGN KEY(job_id) REFERENCES jobs (id) ON DELETE CASCADE
);
INSERT INTO "job_inputs" VALUES('04a0ac18a0b6','upload:3f9465ce0fae');
INSERT INTO "job_inputs" VALUES('01b3c372b041','upload:3f9465ce0fae');
INSERT INTO "job_inputs" VALUES('56001a01989e','job:01b3c372b041');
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
	result JSON, has_shards BOOLEAN, location TEXT, runner_job JSON, dataflow JSON, needs_settling BOOLEAN, error_field TEXT, run_progress JSON, seconds_worked DOUBLE DEFAULT '0' NOT NULL, reported_at DOUBLE, bytes BIGINT, webhook TEXT, webhook_due DOUBLE, webhook_tries INTEGER DEFAULT '0' NOT NULL, 
	UNIQUE (id)
);
INSERT INTO "jobs" VALUES(1,'04a0ac18a0b6','prepare','local','succeeded','prepare',0,1,1,0,1,2,0,1.79854537657755589484e+09,NULL,1.79854537682907986637e+09,1.79854537697165369988e+09,NULL,'c49b263898d74ca48d99b29e2dfcc75c','eda301ce167982f0f9a12d603f0074c95fec10eced2838ec37fdb1b6d66c409b',NULL,NULL,'claimer',NULL,'{"inputs": ["gs://b/text"], "runner": "DataflowRunner", "tokenizer": "upload:3f9465ce0fae"}','[]',NULL,'{"examples": 7}',NULL,'gs://b/made/04a0ac18a0b6','{"id": "2026-01-01_00_00_00-1", "state": "succeeded", "url": "https://console.test/1"}','{"project": "my-project", "region": "my-region", "name": "maskmill-533b8ef0dbda66908a6b", "endpoint": null, "anonymous": false}',NULL,NULL,NULL,1.405773162841796875e-01,1.79854537696965718265e+09,0,NULL,NULL,0);
INSERT INTO "jobs" VALUES(2,'01b3c372b041','prepare','local','queued','prepare',0,1,0,0,0,0,0,1.79854537703126740461e+09,NULL,NULL,NULL,NULL,'9b6ae0c5766c4c81aa76464e2205f647','ca67349f883d42bde5207b28f1ae04e7efc1400ea27ccf6e40687dcc82df6601','prepare',NULL,NULL,NULL,'{"inputs": ["gs://b/text"], "tokenizer": "upload:3f9465ce0fae"}','[]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0.0,NULL,0,NULL,NULL,0);
INSERT INTO "jobs" VALUES(3,'56001a01989e','train','local','queued','train',0,1,0,0,0,0,0,1.7985453771120316983e+09,NULL,NULL,NULL,NULL,'f4278dba01df46218298bf2f880044d4','f456296ade64bb5e1af59125468d7f40d9b79bb0926b1729e7c996318dd44301',NULL,NULL,NULL,NULL,'{"dataset": "job:01b3c372b041"}','["01b3c372b041"]',NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,NULL,0.0,NULL,0,NULL,NULL,0);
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
INSERT INTO "logs" VALUES('04a0ac18a0b6',1,1.79854537689824533468e+09,1,'info','Attempt 1 starts on claimer.');
INSERT INTO "logs" VALUES('04a0ac18a0b6',2,1.79854537698764014239e+09,1,'info','Succeeded.');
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
CREATE TABLE turns (
	owner TEXT NOT NULL, 
	taken_at DOUBLE NOT NULL, 
	PRIMARY KEY (owner)
);
INSERT INTO "turns" VALUES('local',1.79854537682907986637e+09);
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
INSERT INTO "uploads" VALUES(1,'3f9465ce0fae','vocab.txt','local',1,11162,1.79854537648927307125e+09);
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
INSERT INTO "workers" VALUES('a42816d680c4','claimer','local','["prepare", "train", "run"]','[]',2,0,1.79854537696965718265e+09);
CREATE UNIQUE INDEX jobs_by_key ON jobs (owner, idempotency_key);
CREATE INDEX jobs_by_worker ON jobs (worker_id);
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
CREATE INDEX jobs_to_announce ON jobs (webhook_due);
CREATE INDEX jobs_by_turn ON jobs (owner, queue, processes, priority DESC, number);
DELETE FROM "sqlite_sequence";
INSERT INTO "sqlite_sequence" VALUES('uploads',1);
INSERT INTO "sqlite_sequence" VALUES('jobs',3);
COMMIT;

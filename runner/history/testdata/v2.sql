CREATE TABLE runnerkit_gaps (manager TEXT NOT NULL, began BIGINT NOT NULL, ended BIGINT NOT NULL, PRIMARY KEY (manager, began));
CREATE TABLE runnerkit_jobs (
		runner TEXT NOT NULL, seq BIGINT NOT NULL, manager TEXT NOT NULL, pool TEXT NOT NULL, id TEXT NOT NULL, run TEXT NOT NULL,
		project TEXT NOT NULL, result TEXT NOT NULL, cause TEXT NOT NULL, at BIGINT NOT NULL, record TEXT NOT NULL, PRIMARY KEY (runner, seq));
INSERT INTO "runnerkit_jobs" VALUES('r1',1,'acme','linux','a','7','web','succeeded','',944089200000,'{"id":"a","project":"web","runId":"7","startedAt":"1999-12-01T23:00:00Z","runner":"r1","pool":"linux","backend":"spot","metadata":{"team":"red"},"hourlyPrice":3600,"result":"succeeded","endedAt":"1999-12-02T01:00:00Z","runnerCreatedAt":"1999-12-01T22:59:50Z","runnerOnlineAt":"1999-12-01T23:00:00Z","seq":1,"noticedAt":"1999-12-01T23:00:00Z"}');
INSERT INTO "runnerkit_jobs" VALUES('r2',1,'acme','linux','b','7','api','failed','out_of_memory',944186460000,'{"id":"b","project":"api","runId":"7","startedAt":"1999-12-03T02:01:00Z","runner":"r2","pool":"linux","backend":"spot","metadata":{"team":"red"},"hourlyPrice":3600,"result":"failed","endedAt":"1999-12-03T02:02:00Z","runnerCreatedAt":"1999-12-03T02:00:50Z","runnerOnlineAt":"1999-12-03T02:01:00Z","diagnosis":{"cause":"out_of_memory","message":"out of memory","hint":"","logTail":["Killed"]},"seq":1,"noticedAt":"1999-12-03T02:01:00Z"}');
INSERT INTO "runnerkit_jobs" VALUES('r3',1,'acme','infra','c','','web','succeeded','',944269260000,'{"id":"c","project":"web","startedAt":"1999-12-04T01:01:00Z","runner":"r3","pool":"infra","backend":"host","hourlyPrice":3600,"reusable":true,"result":"succeeded","endedAt":"1999-12-04T01:02:00Z","runnerCreatedAt":"1999-12-04T01:00:50Z","runnerOnlineAt":"1999-12-04T01:01:00Z","seq":1,"noticedAt":"1999-12-04T01:01:00Z"}');
CREATE TABLE runnerkit_runners (
		name TEXT PRIMARY KEY, manager TEXT NOT NULL, ended INTEGER NOT NULL, jobs BIGINT NOT NULL, at BIGINT NOT NULL, record TEXT NOT NULL);
INSERT INTO "runnerkit_runners" VALUES('r1','acme',1,1,944096400000,'{"name":"r1","pool":"linux","backend":"spot","metadata":{"team":"red"},"hourlyPrice":3600,"createdAt":"1999-12-01T22:59:50Z","onlineAt":"1999-12-01T23:00:00Z","endedAt":"1999-12-02T01:00:00Z","ended":true,"jobs":1,"project":"web","noticedAt":"1999-12-01T23:00:00Z"}');
INSERT INTO "runnerkit_runners" VALUES('r2','acme',1,1,944186520000,'{"name":"r2","pool":"linux","backend":"spot","metadata":{"team":"red"},"hourlyPrice":3600,"createdAt":"1999-12-03T02:00:50Z","onlineAt":"1999-12-03T02:01:00Z","endedAt":"1999-12-03T02:02:00Z","ended":true,"jobs":1,"project":"api","noticedAt":"1999-12-03T02:01:00Z"}');
INSERT INTO "runnerkit_runners" VALUES('r3','acme',1,1,944269320000,'{"name":"r3","pool":"infra","backend":"host","hourlyPrice":3600,"reusable":true,"createdAt":"1999-12-04T01:00:50Z","onlineAt":"1999-12-04T01:01:00Z","endedAt":"1999-12-04T01:02:00Z","ended":true,"jobs":1,"noticedAt":"1999-12-04T01:01:00Z"}');
CREATE TABLE runnerkit_schema (id INTEGER PRIMARY KEY, version INTEGER NOT NULL);
INSERT INTO "runnerkit_schema" VALUES(1,2);
CREATE TABLE runnerkit_usage (
		manager TEXT NOT NULL, hours INTEGER NOT NULL, at BIGINT NOT NULL, account TEXT NOT NULL,
		pool TEXT NOT NULL, backend TEXT NOT NULL, project TEXT NOT NULL, metadata TEXT NOT NULL,
		jobs BIGINT NOT NULL, failed BIGINT NOT NULL, incomplete BIGINT NOT NULL, job_ms BIGINT NOT NULL, runner_ms BIGINT NOT NULL,
		cpu_seconds DOUBLE PRECISION NOT NULL, gib_seconds DOUBLE PRECISION NOT NULL, cost DOUBLE PRECISION NOT NULL, wait_ms BIGINT NOT NULL DEFAULT 0,
		PRIMARY KEY (manager, hours, at, account));
INSERT INTO "runnerkit_usage" VALUES('acme',1,944186400000,'E1JSmihJW7UKOfjjuEZ4','linux','spot','api','{"team":"red"}',1,1,0,60000,70000,0.0,0.0,70.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',24,944179200000,'E1JSmihJW7UKOfjjuEZ4','linux','spot','api','{"team":"red"}',1,1,0,60000,70000,0.0,0.0,70.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',24,944265600000,'bD5N4rszI6LrIc85znYX','infra','host','web','null',1,0,0,60000,60000,0.0,0.0,60.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',24,944265600000,'gOhCz/ldTpbLOTqMhhuv','infra','host','','null',0,0,0,0,10000,0.0,0.0,10.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',24,944092800000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',1,0,0,3600000,3600000,0.0,0.0,3600.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944089200000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',0,0,0,3600000,3600000,0.0,0.0,3600.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944085600000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',0,0,0,0,10000,0.0,0.0,10.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944269200000,'bD5N4rszI6LrIc85znYX','infra','host','web','null',1,0,0,60000,60000,0.0,0.0,60.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944269200000,'gOhCz/ldTpbLOTqMhhuv','infra','host','','null',0,0,0,0,10000,0.0,0.0,10.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944096400000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',1,0,0,0,0,0.0,0.0,0.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',24,944006400000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',0,0,0,3600000,3610000,0.0,0.0,3610.0,0);
INSERT INTO "runnerkit_usage" VALUES('acme',1,944092800000,'oLLaxhaT8EwUN+6kx/bf','linux','spot','web','{"team":"red"}',0,0,0,3600000,3600000,0.0,0.0,3600.0,0);
CREATE INDEX runnerkit_runners_at ON runnerkit_runners (manager, ended, at);
CREATE INDEX runnerkit_jobs_at ON runnerkit_jobs (manager, at, pool, result, cause, project);
CREATE INDEX runnerkit_jobs_id ON runnerkit_jobs (id);
CREATE INDEX runnerkit_jobs_run ON runnerkit_jobs (run);

openapi: 3.0.3
info:
  title: Later
  version: "1"
  description: See why a queue is stuck, and fix it. Answers may gain fields.
servers:
  - url: /api/v1
    description: An app that mounts the API puts its own path in front.
security:
  - token: []
  - {}

paths:
  /status:
    get:
      operationId: status
      summary: How all queues stand
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Status"}}}
        default: {$ref: "#/components/responses/Problem"}
  /history:
    get:
      operationId: history
      summary: The statuses that this process has read, thinned out
      parameters:
        - {name: queue, in: query, description: "One queue. By default, all.", schema: {type: string}}
        - {name: span, in: query, description: "How far back.", schema: {type: string, enum: [5m, 1h, 24h], default: 5m}}
        - {name: after, in: query, description: "Only later samples.", schema: {type: string, format: date-time}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Timeline"}}}
        default: {$ref: "#/components/responses/Problem"}
  /why:
    get:
      operationId: why
      summary: What holds up a queue, or one key
      parameters:
        - $ref: "#/components/parameters/queue"
        - $ref: "#/components/parameters/key"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Explanation"}}}
        default: {$ref: "#/components/responses/Problem"}
  /jobs:
    get:
      operationId: jobs
      summary: A page of a queue's jobs
      parameters:
        - $ref: "#/components/parameters/queue"
        - {name: state, in: query, description: "dead picks every job that is kept after its end, and done every receipt.", schema: {type: string, enum: [pending, failing, done, dead, expired, skipped], default: pending}}
        - $ref: "#/components/parameters/key"
        - {name: target, in: query, description: "Only the jobs of this target.", schema: {type: string}}
        - {name: error, in: query, description: "Only the jobs with this text in one of their last failures, in any letter case.", schema: {type: string}}
        - {name: after, in: query, description: "The next of the page before.", schema: {type: string}}
        - {name: limit, in: query, description: "Jobs in the page.", schema: {type: integer, minimum: 1, maximum: 1000, default: 50}}
        - {name: scan, in: query, description: "Jobs to look at for the page.", schema: {type: integer, minimum: 1, maximum: 100000, default: 1000}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Page"}}}
        default: {$ref: "#/components/responses/Problem"}
  /job:
    get:
      operationId: show
      summary: A job of any queue, with its payload
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Problem"}
  /token:
    get:
      operationId: findToken
      summary: The job that was pushed with a token
      parameters:
        - $ref: "#/components/parameters/queue"
        - {name: token, in: query, required: true, description: "Its Once or Idempotency-Key.", schema: {type: string}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Job"}}}
        default: {$ref: "#/components/responses/Problem"}
  /retry:
    post:
      operationId: retry
      summary: Try a pending job now, or replay one that is kept
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
        default: {$ref: "#/components/responses/Problem"}
  /skip:
    post:
      operationId: skip
      summary: End a pending job unsent, so that its key moves on
      parameters:
        - $ref: "#/components/parameters/id"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Result"}}}
        default: {$ref: "#/components/responses/Problem"}
  /replay:
    post:
      operationId: replay
      summary: Make dead, expired or skipped jobs pending again
      parameters:
        - $ref: "#/components/parameters/queue"
      requestBody: {$ref: "#/components/requestBodies/IDs"}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Resolved"}}}
        default: {$ref: "#/components/responses/Problem"}
  /purge:
    post:
      operationId: purge
      summary: Delete dead, expired or skipped jobs
      parameters:
        - $ref: "#/components/parameters/queue"
      requestBody: {$ref: "#/components/requestBodies/IDs"}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Resolved"}}}
        default: {$ref: "#/components/responses/Problem"}
  /pause:
    post:
      operationId: pause
      summary: Keep a queue's jobs from starting
      parameters:
        - $ref: "#/components/parameters/queue"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /resume:
    post:
      operationId: resume
      summary: Let a paused queue's jobs start
      parameters:
        - $ref: "#/components/parameters/queue"
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Queue"}}}
        default: {$ref: "#/components/responses/Problem"}
  /push:
    post:
      operationId: push
      summary: Store jobs in order, all or none
      parameters:
        - $ref: "#/components/parameters/queue"
      requestBody:
        required: true
        description: Up to 32 MiB.
        content: {application/json: {schema: {$ref: "#/components/schemas/Batch"}}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Pushed"}}}
        default: {$ref: "#/components/responses/Problem"}
  /openapi.yaml:
    get:
      operationId: describe
      summary: This file
      responses:
        "200":
          description: OK
          content: {application/yaml: {}}
        default: {$ref: "#/components/responses/Problem"}

components:
  securitySchemes:
    token: {type: apiKey, in: header, name: Later-Token, description: Needed if later serve has a token.}

  parameters:
    queue: {name: queue, in: query, required: true, description: The queue's name., schema: {type: string}}
    key: {name: key, in: query, description: Only the jobs of this key., schema: {type: string}}
    id: {name: id, in: query, required: true, description: The job's ID., schema: {type: string}}

  requestBodies:
    IDs:
      required: true
      description: Up to 128 KiB. IDs of jobs that are not kept in this queue are ignored.
      content:
        application/json:
          schema:
            type: object
            required: [ids]
            properties:
              ids: {type: array, maxItems: 1000, items: {type: string}}

  responses:
    Problem:
      description: An error, as in RFC 9457.
      content: {application/problem+json: {schema: {$ref: "#/components/schemas/Problem"}}}

  schemas:
    Status:
      type: object
      required: [at, queues]
      properties:
        at: {type: string, format: date-time}
        queues: {type: array, items: {$ref: "#/components/schemas/Queue"}}
    Queue:
      type: object
      required: [name, health, pending, dead, done, bytes, paused, handled, full, targets_down, outages, targets_hanging, hanging, failing]
      properties:
        name: {type: string}
        health: {type: string, enum: [paused, idle, unhandled, down, hanging, failing, working]}
        pending: {type: integer, description: "Every unfinished job."}
        dead: {type: integer, description: "Dead, expired and skipped jobs."}
        done: {type: integer, format: int64, description: "Since the queue was made. Its growth is the rate."}
        bytes: {type: integer, format: int64}
        oldest: {type: string, format: date-time, description: "Since when the oldest job that is due has waited."}
        paused: {type: boolean}
        handled: {type: boolean, description: "Every part of it has a running handler."}
        full: {type: boolean, description: "It refuses pushes, whatever its health."}
        targets_down: {type: integer}
        outages: {type: array, items: {$ref: "#/components/schemas/Outage"}, description: "The few that have lasted longest."}
        targets_hanging: {type: integer, description: "A lower bound, because each process reports a bounded number."}
        hanging: {type: array, items: {$ref: "#/components/schemas/HangingTarget"}, description: "The longest-lasting first."}
        failing: {type: integer, description: "Pending jobs that have failed, and whose target is not down."}
        more_failing: {type: boolean, description: "The count in failing is a lower bound: status reads 500 jobs, and why 2,000."}
        settings: {$ref: "#/components/schemas/Settings"}
    Settings:
      type: object
      required: [format, ordered, workers, capacity, capacity_bytes, max_job_size]
      properties:
        format: {type: string, description: "Of payloads."}
        ordered: {type: boolean}
        workers: {type: integer}
        rate_limit: {type: string, description: "Such as 10/1s."}
        capacity: {type: integer}
        capacity_bytes: {type: integer, format: int64}
        max_job_size: {type: integer}
    Outage:
      type: object
      required: [target, since, probes, last]
      properties:
        target: {type: string, description: "Empty for the queue as a whole."}
        since: {type: string, format: date-time}
        probes: {type: integer}
        last: {$ref: "#/components/schemas/Failure"}
        next_probe: {type: string, format: date-time}
    HangingTarget:
      type: object
      required: [target, since, running]
      properties:
        target: {type: string, description: "Empty for the queue as a whole."}
        since: {type: string, format: date-time}
        running: {type: integer, description: "Attempts, in the process that reported the most."}
    Failure:
      type: object
      required: [at, error]
      properties:
        at: {type: string, format: date-time}
        error: {type: string}
    Job:
      type: object
      required: [id, queue, state, pushed, attempts, kept, payload_bytes]
      properties:
        id: {type: string}
        queue: {type: string}
        state: {type: string, enum: [pending, done, dead, expired, skipped]}
        key: {type: string}
        target: {type: string}
        token: {type: string}
        pushed: {type: string, format: date-time}
        expires: {type: string, format: date-time}
        ended: {type: string, format: date-time}
        attempts: {type: integer}
        failures: {type: array, items: {$ref: "#/components/schemas/Failure"}, description: "The last few, oldest first."}
        waits: {type: string, enum: [worker, delay, retry, target, key, operator, retry_budget, handover]}
        next_try: {type: string, format: date-time}
        behind: {type: integer, description: "Jobs of its key that wait for it."}
        more_behind: {type: boolean, description: "There are at least so many."}
        kept: {type: boolean, description: "The store has its payload, so it can be replayed."}
        payload_bytes: {type: integer}
        payload: {$ref: "#/components/schemas/Payload"}
        damaged: {type: boolean}
    Payload:
      type: object
      required: [text]
      properties:
        text: {type: string, description: "Secrets are masked. It may hold anything, so show it as text."}
        binary: {type: boolean, description: "The text has the beginning of the body in hexadecimal."}
        cut: {type: boolean}
    Page:
      type: object
      required: [jobs, scanned]
      properties:
        jobs: {type: array, items: {$ref: "#/components/schemas/Job"}}
        next: {type: string, description: "More may follow, even after an empty page."}
        scanned: {type: integer}
    Explanation:
      type: object
      required: [at, queue, stuck, summary, causes]
      properties:
        at: {type: string, format: date-time}
        queue: {$ref: "#/components/schemas/Queue"}
        key: {type: string}
        stuck: {type: boolean}
        summary: {type: string}
        causes: {type: array, items: {$ref: "#/components/schemas/Cause"}, description: "The gravest first."}
    Cause:
      type: object
      required: [kind, text, fixes]
      properties:
        kind: {type: string, enum: [paused, unhandled, outage, hanging, job, more_errors, full, backlog, dead]}
        text: {type: string}
        since: {type: string, format: date-time}
        last: {$ref: "#/components/schemas/Failure"}
        next_try: {type: string, format: date-time}
        target: {type: string}
        job: {$ref: "#/components/schemas/Job"}
        group: {$ref: "#/components/schemas/ErrorGroup"}
        fixes: {type: array, items: {$ref: "#/components/schemas/Fix"}}
    ErrorGroup:
      type: object
      description: Failing jobs whose last errors are equal except for IDs, numbers, addresses and quoted values. The cause's job is an example.
      required: [error, count, blocking, targets, target_count]
      properties:
        error: {type: string, description: "With … for each part that differs. It may hold anything, so show it as text."}
        count: {type: integer}
        blocking: {type: integer, description: "The jobs that have others waiting behind them."}
        targets: {type: array, items: {type: string}, description: "The five named targets with the most jobs."}
        target_count: {type: integer}
        more: {type: boolean, description: "Not all failing jobs were read, so the counts are lower bounds."}
    Fix:
      type: object
      required: [text]
      properties:
        text: {type: string}
        verb: {type: string, enum: [retry, skip, show, resume, replay, purge, jobs], description: "With arg it makes the command later VERB ARG."}
        arg: {type: string, description: "A job's ID or a queue's name."}
        state: {type: string, description: "A filter of the verb jobs."}
        target: {type: string, description: "A filter of the verb jobs."}
        error: {type: string, description: "A filter of the verb jobs."}
    Result:
      type: object
      required: [applied, text, job]
      properties:
        applied: {type: boolean, description: "False if the command is stored and waits for the job's handler."}
        text: {type: string}
        job: {$ref: "#/components/schemas/Job"}
    Resolved:
      type: object
      required: [jobs]
      properties:
        jobs: {type: integer}
    Batch:
      type: object
      required: [format, jobs]
      properties:
        format: {type: string, description: "That of the queue's settings."}
        jobs: {type: array, maxItems: 5000, items: {$ref: "#/components/schemas/NewJob"}}
    NewJob:
      type: object
      required: [payload]
      properties:
        payload: {type: string, format: byte, description: "As the queue stores it. For requests and mail, /to/NAME and later push make that form."}
        key: {type: string}
        target: {type: string}
        token: {type: string}
        fingerprint: {type: string, format: byte, description: "A repeat of the token with another one is a conflict."}
        delay_ns: {type: integer, format: int64}
        ttl_ns: {type: integer, format: int64}
    Pushed:
      type: object
      required: [ids, repeats]
      properties:
        ids: {type: array, items: {type: string}}
        repeats: {type: integer, description: "Jobs that were not stored, as their tokens were taken. Each has the first job's ID."}
    Timeline:
      type: object
      required: [seconds, step, queues]
      properties:
        seconds: {type: integer, description: "The length of the span."}
        step: {type: integer, description: "Each step of so many seconds has one sample at most."}
        queues: {type: array, items: {$ref: "#/components/schemas/Series"}}
    Series:
      type: object
      required: [name, samples]
      properties:
        name: {type: string}
        samples: {type: array, items: {$ref: "#/components/schemas/Sample"}}
    Sample:
      type: object
      required: [at, pending, done, age]
      properties:
        at: {type: string, format: date-time}
        pending: {type: integer}
        done: {type: integer, format: int64}
        age: {type: number, description: "Of the oldest job, in seconds."}
    Problem:
      type: object
      required: [title, status, detail]
      properties:
        title: {type: string}
        status: {type: integer}
        detail: {type: string}
        code: {type: string, enum: [no_queue, no_job, wrong_state, invalid, too_large, conflict, maybe_stored, full, closed]}

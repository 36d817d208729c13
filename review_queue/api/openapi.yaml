openapi: 3.1.0
info:
  title: secondlook
  version: "1"
  description: >-
    Texts and predictions go in, and verdicts come out. A later release may add fields to an answer.
security:
  - token: []

paths:
  /api/v1/texts:
    post:
      operationId: postTexts
      summary: Store texts for a worker to score
      description: >-
        The texts are on disk before the answer is sent: all of them, or none after a refusal.
        The request is safe to repeat. A known id with new text is an edit, and is scored afresh,
        unless its `version` is lower than the stored one.
      parameters:
        - name: wait
          in: query
          description: >-
            Seconds to wait for the model, of which at most 55 are used. A text that has not been
            scored by then has the state `unscored`, and is scored later.
          schema: {type: number, minimum: 0, default: 0}
      requestBody:
        required: true
        description: One text, or JSON Lines with up to 10,000.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Text"}
            example: {task: tone, id: "19", text: Nice try., fields: {parent: I fixed it.}}
          application/x-ndjson:
            schema: {type: string, description: A `Text` on each line.}
      responses:
        "200":
          description: One item for each text, in their order.
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/Item"}}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404":
          description: A line names a task that has no model set up.
          content: &error
            application/json:
              schema: {$ref: "#/components/schemas/Error"}
        "409":
          description: An id is already stored with this `version` and other text.
          content: *error
        "413": {$ref: "#/components/responses/TooLarge"}
        "429":
          description: A task's backlog of unscored texts is full. Nothing was stored.
          headers: &retry
            Retry-After:
              description: Seconds after which to send the request again.
              required: true
              schema: {type: integer}
          content: *error
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/item:
    get:
      operationId: getItem
      summary: Read one item
      parameters:
        - {name: task, in: query, required: true, schema: {type: string, minLength: 1}, example: tone}
        - {name: id, in: query, required: true, schema: {type: string, minLength: 1}, example: "17"}
      responses:
        "200":
          description: The item as it is now.
          content: &item
            application/json:
              schema: {$ref: "#/components/schemas/Item"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoSuchItem"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/appeals:
    post:
      operationId: postAppeal
      summary: Reopen a verdict for someone who did not decide it
      description: >-
        An appeal changes nothing while another is open, if the same text has been appealed with
        the same reason before, or if its `version` is lower than the item's.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Appeal"}
            example: {task: tone, id: "17", reason: I was quoting the article.}
      responses:
        "200":
          description: The item, which now waits for a person.
          content: *item
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoSuchItem"}
        "409":
          description: The item has no verdict yet, or has been purged.
          content: *error
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/reports:
    post:
      operationId: postReport
      summary: Have a person look at a text that a reader has reported
      description: >-
        An accepted text keeps its final labels until a person's verdict replaces them. Reports add
        up, and each `reporter` counts once for an item.
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Report"}
            example: {task: tone, id: "17", reason: This is about my daughter., reporter: "u88"}
      responses:
        "200":
          description: The item as it is now.
          content: *item
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "404": {$ref: "#/components/responses/NoSuchItem"}
        "409":
          description: The item has been purged.
          content: *error
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/predictions:
    post:
      operationId: postPredictions
      summary: Enqueue another classifier's predictions
      description: All of them are stored, or none. The request is safe to repeat.
      requestBody:
        required: false
        description: The lines of a predictions file. Each object must be on one line.
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Prediction"}
            example:
              {format: 1, task: tone, id: "20", text: Nice try., labels: [calm, rude], label: calm,
               confidence: 0.55}
          application/x-ndjson:
            schema: {type: string, description: A `Prediction` on each line.}
      responses:
        "200":
          description: What became of the lines.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Enqueued"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "409":
          description: An id is already stored with other text.
          content: *error
        "413": {$ref: "#/components/responses/TooLarge"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/verdicts:
    get:
      operationId: getVerdicts
      summary: Read the feed of changes to final labels
      parameters:
        - name: after
          in: query
          description: The `cursor` of the previous answer.
          allowEmptyValue: true
          schema: &whole {type: integer, minimum: 0, maximum: 999999999999999999}
        - name: limit
          in: query
          description: How many entries to give. More than 1,000, or 0, gives 1,000.
          allowEmptyValue: true
          schema: *whole
      responses:
        "200":
          description: The entries, oldest first.
          content:
            application/json:
              schema:
                type: object
                required: [verdicts, cursor, more]
                properties:
                  verdicts: {type: array, items: {$ref: "#/components/schemas/Verdict"}}
                  cursor: {type: integer, description: What to send as `after` next.}
                  more: {type: boolean}
                  missed:
                    const: true
                    description: Present if retention has deleted entries after the cursor.
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/health:
    get:
      operationId: getHealth
      summary: Find out whether the site and the workers are working
      responses:
        "200":
          description: The site can read and write. Trouble with workers is in `live.problems`.
          content:
            application/json:
              schema:
                type: object
                required: [status, has_open_items]
                properties:
                  status: {const: ok}
                  has_open_items: {type: boolean}
                  live: {$ref: "#/components/schemas/Live"}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /v1/moderations:
    post:
      operationId: createModeration
      summary: Judge texts, by OpenAI's protocol
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/ModerationRequest"}
            example: {model: omni-moderation-latest, input: Nice try.}
      responses:
        "200":
          description: One result for each string, or one for a list of parts.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Moderation"}
        "400": &openai {$ref: "#/components/responses/OpenAiError"}
        "401": *openai
        "403": *openai
        "413": *openai
        "429": *openai
        "503": *openai

  /v1alpha1/comments:analyze:
    post:
      operationId: analyzeComment
      summary: Judge a text, by Perspective's protocol
      security: &google [{key: []}, {token: []}]
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/AnalysisRequest"}
            example:
              {comment: {text: Nice try.}, requestedAttributes: {TOXICITY: {}}, doNotStore: true}
      responses:
        "200":
          description: A score for each attribute, unless it is under its `scoreThreshold`.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Analysis"}
        "400": &perspective {$ref: "#/components/responses/PerspectiveError"}
        "401": *perspective
        "403": *perspective
        "413": *perspective
        "429": *perspective
        "503": *perspective

  /v1alpha1/comments:suggestscore:
    post:
      operationId: suggestCommentScore
      summary: Teach the task a verdict, by Perspective's protocol
      security: *google
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/SuggestionRequest"}
            example:
              {comment: {text: Nice try.}, attributeScores: {TOXICITY: {summaryScore: {value: 1}}}}
      responses:
        "200":
          description: The suggestion is stored, unless people here judge the same text.
          content:
            application/json:
              schema: {type: object, properties: {clientToken: {type: string}}}
        "400": *perspective
        "401": *perspective
        "403": *perspective
        "413": *perspective
        "429": *perspective
        "503": *perspective

  /metrics:
    get:
      operationId: getMetrics
      summary: Read the figures for Prometheus
      responses:
        "200":
          description: Prometheus's text format.
          content:
            text/plain:
              schema: {type: string}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "403": {$ref: "#/components/responses/Forbidden"}
        "503": {$ref: "#/components/responses/Unavailable"}

  /api/v1/openapi.json:
    get:
      operationId: getOpenApi
      summary: Read this document
      responses:
        "200":
          description: This document.
          content:
            application/json:
              schema: {type: object, required: [openapi, paths]}
        "400": {$ref: "#/components/responses/BadRequest"}
        "401": {$ref: "#/components/responses/NoToken"}
        "503": {$ref: "#/components/responses/Unavailable"}

webhooks:
  verdictChanged:
    post:
      operationId: verdictChanged
      summary: An item's final labels have changed
      description: >-
        Signed by the Standard Webhooks scheme. It is sent at least once, and in order for each item.
      security: []
      parameters:
        - {name: webhook-id, in: header, required: true, schema: {type: string}}
        - {name: webhook-timestamp, in: header, required: true, schema: {type: integer}}
        - {name: webhook-signature, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content:
          application/json:
            schema: {$ref: "#/components/schemas/Event"}
      responses:
        2XX:
          description: Acknowledged. After any other answer, the message is sent again.
        "410":
          description: Send no more, until the webhook is resumed.

components:
  securitySchemes:
    token:
      type: http
      scheme: bearer
      description: A token from `secondlook token add NAME`.
    key: {type: apiKey, in: query, name: key, description: The same token.}

  responses:
    OpenAiError:
      description: The request was not judged. After 429 or 503 it may be repeated.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message, type, param, code]
                properties:
                  message: {type: string}
                  type: {type: string}
                  param: {type: "null"}
                  code: {type: [string, "null"]}
    PerspectiveError:
      description: The request was not judged. After 429 or 503 it may be repeated.
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message, status, details]
                properties:
                  code: {type: integer}
                  message: {type: string}
                  status: {type: string}
                  details:
                    type: array
                    items: {type: object, required: [errorType]}
    BadRequest:
      description: The request cannot be read. Nothing was stored.
      content: *error
    NoToken:
      description: The token is missing, wrong or revoked.
      content: *error
    Forbidden:
      description: The token was made for another task or purpose. Nothing was stored.
      content: *error
    NoSuchItem:
      description: The task has no item with this id.
      content: *error
    TooLarge:
      description: The body is over the limit, which is 32 MB, or 1 MB for an appeal or a report.
      content: *error
    Unavailable:
      description: The site is busy, or the database is down or full. The request may be repeated.
      headers: *retry
      content: *error

  schemas:
    Error:
      type: object
      required: [error]
      properties:
        error: {type: string, description: The cause and the fix.}
        line: {type: integer, description: "The line of the body that is at fault, from 1."}
    Task: {type: string, maxLength: 200, pattern: '\S', examples: [tone]}
    Id:
      description: The platform's own id. A whole number stands for its digits.
      oneOf:
        - {type: string, maxLength: 300, pattern: '\S', examples: ["17"]}
        - {type: integer}
    Final:
      description: The labels to act on. Null while there are none, or when they are withdrawn.
      type: [array, "null"]
      items: {type: string}
    DecidedBy: {enum: [model, person, null]}
    Person:
      description: The platform's own id of a user. A whole number stands for its digits.
      oneOf:
        - {$ref: "#/components/schemas/Id"}
        - {type: "null"}
    Version:
      description: The platform's number for one wording of a text, which grows with each edit.
      type: [integer, "null"]
      minimum: 0
      maximum: 9223372036854775807

    Text:
      type: object
      required: [task, id, text]
      additionalProperties: false
      properties:
        task: {$ref: "#/components/schemas/Task"}
        id: {$ref: "#/components/schemas/Id"}
        text: {type: string, maxLength: 100000, pattern: '\S'}
        fields:
          type: [object, "null"]
          maxProperties: 1000
          description: Context, such as the parent comment. Up to 1 MB and 20 levels.
        priority:
          type: [number, "null"]
          minimum: -1.0e+300
          maximum: 1.0e+300
          description: Higher is scored and reviewed first. The default is 0.
        author: {$ref: "#/components/schemas/Person"}
        version: {$ref: "#/components/schemas/Version"}
    Appeal:
      type: object
      required: [task, id, reason]
      additionalProperties: false
      properties:
        task: {$ref: "#/components/schemas/Task"}
        id: {$ref: "#/components/schemas/Id"}
        reason:
          type: string
          maxLength: 5000
          pattern: '\S'
          description: The author's words, which the moderator is shown.
        version: {$ref: "#/components/schemas/Version"}
    Report:
      type: object
      required: [task, id, reason]
      additionalProperties: false
      properties:
        task: {$ref: "#/components/schemas/Task"}
        id: {$ref: "#/components/schemas/Id"}
        reason:
          type: string
          maxLength: 5000
          pattern: '\S'
          description: The reader's words, which the moderator is shown.
        reporter: {$ref: "#/components/schemas/Person"}
    Prediction:
      type: object
      description: A line of a predictions file. The manual describes its other fields.
      required: [format, task, id, text, labels, label, confidence]
      properties:
        format: {const: 1}
        task: {$ref: "#/components/schemas/Task"}
        id: {type: string, maxLength: 300, pattern: '\S'}
        text: {type: string, maxLength: 100000}
        labels: {type: array, minItems: 1, maxItems: 1000, items: {type: string, maxLength: 5000}}
        label: {type: string, description: "One of `labels`, or empty where there is no answer."}
        confidence: {type: number, minimum: 0, maximum: 1}
        route: {enum: [accept, review, null]}

    Item:
      type: object
      required:
        [task, id, state, final, decided_by, version, label, confidence, scores, reason, promised,
         purged]
      properties:
        task: {type: string}
        id: {type: string}
        state: {enum: [unscored, accepted, decided, disputed, dropped, open]}
        final: {$ref: "#/components/schemas/Final"}
        decided_by: {$ref: "#/components/schemas/DecidedBy"}
        version: {$ref: "#/components/schemas/Version"}
        label: &label {type: [string, "null"], description: "The model's answer, if it gave one."}
        confidence: &confidence {type: [number, "null"], minimum: 0, maximum: 1}
        scores: &scores
          description: Each label's own probability, where labels do not compete.
          type: [object, "null"]
          additionalProperties: {type: number, minimum: 0, maximum: 1}
        reason: {type: [string, "null"], description: Why it went to a person.}
        promised: &promised {type: boolean, description: Whether it was routed under a guarantee.}
        purged: {type: boolean, description: Whether the text with this id has been erased.}
    Enqueued:
      type: object
      required: [lines, queued, accepted, closed, known, purged, waiting]
      properties:
        lines: {type: integer}
        queued: {type: integer, description: Items that now wait for a person.}
        accepted: {type: integer, description: Items that now carry the model's label.}
        closed: {type: integer, description: Those of `accepted` that had been waiting.}
        known: {type: integer, description: Lines that left their item where it was.}
        purged: {type: integer, description: Lines left out because their item was purged.}
        waiting: {type: integer, description: Open items in the whole queue.}
    Verdict:
      type: object
      required:
        [cursor, task, id, state, final, decided_by, at, version, promised, label, confidence, scores]
      properties:
        cursor: {type: integer, description: "Of an item's entries, the highest holds."}
        task: {type: string}
        id: {type: string}
        state: {enum: [accepted, open, disputed, decided, dropped]}
        final: {$ref: "#/components/schemas/Final"}
        decided_by: {$ref: "#/components/schemas/DecidedBy"}
        at: {type: string, format: date-time}
        version: {$ref: "#/components/schemas/Version"}
        promised: *promised
        label: *label
        confidence: *confidence
        scores: *scores
    Event:
      type: object
      required: [type, timestamp, data]
      properties:
        type: {const: verdict.changed}
        timestamp: {type: string, format: date-time}
        data: {$ref: "#/components/schemas/Verdict"}

    Share: {type: number, minimum: 0, maximum: 1}
    ModerationRequest:
      type: object
      required: [input]
      properties:
        model: {type: [string, "null"], description: It may name a task.}
        input:
          anyOf:
            - &input {type: string, maxLength: 100000}
            - {type: array, minItems: 1, maxItems: 1000, items: *input}
            - type: array
              minItems: 1
              maxItems: 1000
              items:
                type: object
                required: [type, text]
                properties: {type: {const: text}, text: *input}
    Moderation:
      type: object
      required: [id, model, results]
      properties:
        id: {type: string}
        model: {type: string, description: The task.}
        results:
          type: array
          items:
            type: object
            required: [flagged, categories, category_scores, category_applied_input_types]
            properties:
              flagged:
                type: boolean
                description: Whether the task's rule would not let the text pass as harmless.
              categories: {type: object, additionalProperties: {type: boolean}}
              category_scores:
                type: object
                additionalProperties: {$ref: "#/components/schemas/Share"}
              category_applied_input_types:
                type: object
                additionalProperties: {type: array, items: {const: text}}
    AnalysisRequest:
      type: object
      description: A key may also be spelt with underscores. An unknown one is refused.
      required: [comment, requestedAttributes]
      additionalProperties: false
      properties:
        comment: &comment
          type: object
          required: [text]
          additionalProperties: false
          properties:
            text: {type: string, maxLength: 20480, pattern: '\S', description: Up to 20 KB.}
            type: {enum: [PLAIN_TEXT, TEXT_TYPE_UNSPECIFIED, null]}
        requestedAttributes:
          type: object
          minProperties: 1
          additionalProperties:
            type: object
            additionalProperties: false
            properties:
              scoreType: {enum: [PROBABILITY, SCORE_TYPE_UNSPECIFIED, null]}
              scoreThreshold: &share {type: [number, "null"], minimum: 0, maximum: 1}
        doNotStore: &switch {type: [boolean, "null"]}
        spanAnnotations: *switch
        dropUnsupportedAttributes: *switch
        context: &context {type: [object, "null"], description: It is not read.}
        languages: &languages {type: [array, "null"], items: {type: string, maxLength: 1000}}
        clientToken: &name {type: [string, "null"], maxLength: 1000}
        communityId: *name
        sessionId: *name
    Analysis:
      type: object
      required: [attributeScores, languages]
      properties:
        attributeScores:
          type: object
          additionalProperties:
            type: object
            required: [summaryScore]
            properties:
              summaryScore:
                type: object
                required: [value, type]
                properties:
                  value: {$ref: "#/components/schemas/Share"}
                  type: {const: PROBABILITY}
        languages: {type: array, items: {type: string}, description: "As given, or else `und`."}
        clientToken: {type: string}
    SuggestionRequest:
      type: object
      required: [comment, attributeScores]
      additionalProperties: false
      properties:
        comment: *comment
        attributeScores:
          type: object
          minProperties: 1
          additionalProperties:
            type: object
            required: [summaryScore]
            additionalProperties: false
            properties:
              summaryScore:
                type: object
                additionalProperties: false
                properties: {value: *share, type: {type: [string, "null"]}}
              spanScores: {type: [array, "null"], description: They are not read.}
        context: *context
        languages: *languages
        clientToken: *name
        communityId: *name
        sessionId: *name

    Live:
      type: object
      description: Present once the queue has a task's setup, a worker, a webhook or an appeal.
      required:
        [problems, worker_alive, workers, unscored, tasks, time_to_verdict, failing_webhooks,
         webhooks, appeals]
      properties:
        problems:
          description: Sentences for a lead. It is empty when all is well.
          type: array
          items: {type: string}
        worker_alive: {type: boolean}
        workers:
          description: The living workers or, if there are none, the last that died.
          type: array
          items:
            type: object
            required: [name, alive, tasks, seen_seconds_ago]
            properties:
              name: {type: string}
              alive: {type: boolean}
              tasks: {type: [array, "null"], items: {type: string}, description: Null for all.}
              seen_seconds_ago: {type: number}
        unscored: {type: integer}
        tasks:
          type: array
          items:
            type: object
            required: [task, unscored, max_backlog, oldest_seconds]
            properties:
              task: {type: string}
              unscored: {type: integer}
              set_aside: {type: integer, description: Texts that could not be stored.}
              max_backlog: {type: integer}
              oldest_seconds: &optional {type: [number, "null"]}
        time_to_verdict:
          description: Of the latest 1,000 posted texts, less those that were reopened.
          type: object
          required: [texts, waiting, model, person]
          properties:
            texts: {type: integer}
            waiting: {type: integer, description: Those that have no verdict yet.}
            model: {$ref: "#/components/schemas/Times"}
            person: {$ref: "#/components/schemas/Times"}
        failing_webhooks: {type: integer}
        webhooks:
          type: array
          items:
            type: object
            required: [id, host, waiting, oldest_seconds, failing, error]
            properties:
              id: {type: integer}
              host: {type: string}
              waiting: {type: integer}
              oldest_seconds: *optional
              failing: {type: boolean}
              stopped: {type: boolean, description: Whether its receiver answered 410.}
              error: {type: [string, "null"]}
        appeals:
          description: The latest 1,000, by who gave the verdict that was appealed.
          type: object
          required: [count, open, model, person]
          properties:
            count: {type: integer}
            open: {type: integer}
            model: {$ref: "#/components/schemas/Outcomes"}
            person: {$ref: "#/components/schemas/Outcomes"}
    Times:
      type: object
      required: [count, median_seconds, p95_seconds]
      properties:
        count: {type: integer}
        median_seconds: *optional
        p95_seconds: *optional
    Outcomes:
      type: object
      required: [decided, overturned, share_overturned]
      properties:
        decided: {type: integer}
        overturned: {type: integer}
        share_overturned: *optional

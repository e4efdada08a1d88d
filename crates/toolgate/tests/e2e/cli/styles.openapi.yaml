openapi: 3.0.3
info: {title: Styles, version: '1'}
paths:
  /lists/{ids}:
    get:
      operationId: lists
      parameters:
        - {name: ids, in: path, required: true, schema: {$ref: '#/components/schemas/Numbers'}}
        - {name: commas, in: query, required: true, explode: false, schema: {$ref: '#/components/schemas/Numbers'}}
        - {name: pipes, in: query, required: true, style: pipeDelimited, schema: {$ref: '#/components/schemas/Numbers'}}
        - {name: repeated, in: query, required: true, schema: {$ref: '#/components/schemas/Numbers'}}
        - {name: deep, in: query, required: true, style: deepObject, explode: true, schema: {$ref: '#/components/schemas/Item'}}
        - {name: json, in: query, required: true, content: {application/json: {schema: {$ref: '#/components/schemas/Item'}}}}
        - {name: X-Ids, in: header, required: true, schema: {$ref: '#/components/schemas/Numbers'}}
        - {name: seed, in: query, schema: {type: integer, minimum: -9223372036854776000}}
  /items:
    post:
      operationId: form
      parameters:
        - {name: Idempotency-Key, in: header, required: true, schema: {type: string}}
      requestBody:
        required: true
        content: {application/x-www-form-urlencoded: {schema: {$ref: '#/components/schemas/Item'}}}
    put:
      operationId: list_body
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: '#/components/schemas/Numbers'}}}
    patch:
      operationId: multipart
      requestBody:
        required: true
        content: {multipart/form-data: {schema: {$ref: '#/components/schemas/Item'}}}
    delete:
      operationId: delete_body
      requestBody:
        content:
          application/json: {schema: {type: object, properties: {ids: {$ref: '#/components/schemas/Numbers'}}}}
  /note:
    put:
      operationId: text
      requestBody: {required: true, content: {text/plain: {schema: {type: string, minLength: 1}}}}
components:
  schemas:
    Numbers: {type: array, minItems: 2, items: {type: integer}}
    Item: {type: object, required: [colour], properties: {colour: {type: string}}}

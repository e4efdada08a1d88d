openapi: 3.0.3
info: {title: Shop, version: 1.0}
servers:
  - url: https://{region}.shop.test/{version}/
    variables: {region: {default: eu}, version: {default: v2}}
paths:
  /shops/{shop_id}/items:
    parameters:
      - $ref: '#/components/parameters/Shop'
    get:
      operationId: items.list
      tags: [read]
      parameters:
        - {name: 'page[size]', in: query, schema: {type: integer, minimum: 0, exclusiveMinimum: true}}
        - {name: colour, in: query, schema: {type: array, items: {type: string}}}
        - {name: filter, in: query, style: deepObject, schema: {type: object}}
        - {name: X-Version, in: header, required: true, schema: {type: string, enum: ['7']}}
      responses:
        200: {description: The items}
    head: {}
  /categories/{id}:
    put:
      operationId: saveCategory
      summary: Saves a category.
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
        - {name: notify, in: query, schema: {type: boolean}}
      requestBody:
        content:
          application/json:
            schema:
              allOf:
                - $ref: '#/components/schemas/Category'
                - {properties: {id: {type: integer}}}
    patch:
      operationId: saveCategory
      parameters:
        - {name: id, in: path, required: true, schema: {type: string}}
      requestBody:
        content:
          application/merge-patch+json:
            schema:
              oneOf:
                - {properties: {name: {type: string}}, required: [name], additionalProperties: false}
                - {properties: {hidden: {type: boolean}}, required: [hidden], additionalProperties: false}
  /photos:
    post:
      requestBody: {content: {multipart/form-data: {schema: {properties: {photo: {type: string, format: binary}}}}}}
    put:
      requestBody: {content: {application/json: {schema: {type: array}}}}
    patch:
      requestBody: {content: {application/json: {schema: {$ref: 'photos.yaml#/Photo'}}}}
  /loop:
    post:
      requestBody: {content: {application/json: {schema: {$ref: '#/components/schemas/Loop'}}}}
components:
  parameters:
    Shop: {name: shop_id, in: path, required: true, schema: {type: string}}
  schemas:
    Loop:
      allOf: [{$ref: '#/components/schemas/Loop'}, {$ref: '#/components/schemas/Loop'}]
    Category:
      type: object
      required: [name, created]
      properties:
        name: {type: string, nullable: true, example: Shoes}
        created: {type: string, readOnly: true}
        children: {type: array, items: {$ref: '#/components/schemas/Category'}}

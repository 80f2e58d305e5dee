openapi: 3.1.0
info: {title: Stock, version: "1"}
paths:
  /items/{name}:
    get:
      parameters:
        - {name: name, in: path, required: true, schema: {type: string}, example: nails}
      responses:
        "200":
          description: The item.
          content:
            application/json:
              schema: {$ref: "#/components/schemas/Item"}
        "404": {description: There is no such item.}
        "405": {description: The method is not GET.}
components:
  schemas:
    Item:
      type: object
      required: [name, count]
      properties:
        name: {type: string}
        count: {type: integer, minimum: 0}

package: client
output: client.gen.go
generate:
  client: true
  models: true
compatibility:
  always-prefix-enum-values: true
output-options:
  name-normalizer: ToCamelCaseWithInitialisms
  exclude-schemas: [Row, Events] # in row.go
  exclude-operation-ids: [getOpenApi] # it would bring in a YAML parser

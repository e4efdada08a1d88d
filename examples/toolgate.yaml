# What the three example apps need from a gateway.
origins: [127.0.0.1]
tools:
  - name: search_categories
    description: Finds the shop's categories for a product.
    webUrl: /tools/search
    parameters:
      type: object
      properties:
        q: {type: string, description: The product, examples: [trail shoes]}
      required: [q]
flows:
  - name: categorize
    templates:
      - name: main
        # It calls each tool once and spends no tokens. Any model from `toolgate models` can take its place.
        model: builtin/probe
        systemPrompt: Look the category up with the tool. If the tool fails, say so and do not guess.
        template: Which category do [[item]] belong in?
        tools: [search_categories]

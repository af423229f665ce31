"""The lemmatizer, which also expands multiword tokens, such as French `du` to `de le`.

It maps a form to a *target*: a lemma, or a token's words with tabs between them. A known form is
looked up in a lexicon. For any other, a log-linear model picks an edit rule and then a casing.

To parse, `lemmas` runs `model` and then `auxiliaries`. To train, `learning` keeps the examples
that `evidence` accepts, and `rankings` fits the weights. Both use `keys`, `edits` and `features`.
"""

"""The scripts that build the multilingual teacher and the students in the package.

`recipes.toml` says what each model learns from. In order, `treebanks.py` brings a language's treebanks
to one set of conventions, `teacher.py` trains the adapters on all of them, `students.py` distils the fast
models, `package.py` puts them in the package, and `measure.py` scores and times them.
"""

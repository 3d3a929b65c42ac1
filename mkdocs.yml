# `make docs` builds the manual as a site, in site/. The menu comes from docs/index.md.
site_name: Kuntur
strict: true
use_directory_urls: false
hooks: [docs/site_hooks.py]
exclude_docs: |
  site_hooks.py
  __pycache__/
theme:
  name: readthedocs
  highlightjs: false # It would be loaded from another site.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

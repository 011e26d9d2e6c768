from mmgrid import __version__ as release  # noqa: F401

project = "mmgrid"
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "code"
html_theme = "furo"
html_show_copyright = False

autodoc_default_options = {"members": True, "inherited-members": "object,tuple,Sequence"}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 2
napoleon_use_ivar = True
napoleon_use_param = False

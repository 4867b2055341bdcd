"""The Textual screen. It draws views from a Source and sends it orders, one pane to a module."""

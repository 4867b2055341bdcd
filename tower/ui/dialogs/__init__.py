"""These dialogs open over a screen. The modules that only build their text load no Textual."""

"""These modules decide the colours and glyphs: theme files, text styles, and filters for limited terminals."""

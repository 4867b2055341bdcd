"""An alert is something that needs the operator. This package derives alerts from the state of a host."""

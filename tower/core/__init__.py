"""Events, the swarm tree, conflicts, alerts, orders and the gate. No I/O and no clock."""

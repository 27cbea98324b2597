"""YuniKorn: the scheduler's own view of the nodes, from a saved reply or its REST API."""

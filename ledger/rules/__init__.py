"""Pure decisions: state and a request give events or a refusal; state and an observation give events."""

"""The bus: where a card sits, which counters see it, and what verbs work should cost on it."""

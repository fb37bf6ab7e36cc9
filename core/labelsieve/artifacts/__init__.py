"""What labelsieve stores: runs, answers, the cache, profiles and tuned models."""

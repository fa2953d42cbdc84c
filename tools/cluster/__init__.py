"""Real, throwaway Kubernetes clusters for the tests."""

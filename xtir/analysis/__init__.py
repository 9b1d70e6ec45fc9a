"""Questions about tir: ranges, regions, dependences and reducers; and the reference interpreter."""

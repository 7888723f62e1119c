"""Client for lockbroker: distributed locks over gRPC."""

# Added for the `cuda` image: gives the appliance the machine's GPUs.
services:
  appliance:
    deploy:
      resources:
        reservations:
          devices: [{ driver: nvidia, count: all, capabilities: [gpu] }]

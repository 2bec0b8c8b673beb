region: eu

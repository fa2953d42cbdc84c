FROM busybox:1.37.0
# A layer that the node lacks, so that it has to download from the registry.
RUN echo "from the private registry" >/origin
CMD ["cat", "/origin"]

apiVersion: 1

providers:
  - name: paddock
    folder: Paddock
    type: file
    options:
      path: /etc/grafana/dashboards

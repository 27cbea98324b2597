FROM python:3.13-slim AS build
COPY . /source
RUN python -m venv /opt/resledger && /opt/resledger/bin/pip install --no-cache-dir '/source[postgres]'

FROM python:3.13-slim
COPY --from=build /opt/resledger /opt/resledger
RUN install -d -o 10001 -g 10001 /var/lib/resledger
ENV PATH=/opt/resledger/bin:$PATH \
    RESLEDGER_STORE=/var/lib/resledger/ledger.db
USER 10001:10001
VOLUME /var/lib/resledger
EXPOSE 7050
ENTRYPOINT ["resledger"]
CMD ["serve"]

-- Run once by psql as the superuser, when compose.yaml's `postgres` starts on an empty volume.
\getenv password BACKSCROLL_DATABASE_PASSWORD
CREATE ROLE backscroll LOGIN PASSWORD :'password';
ALTER ROLE backscroll SET log_parameter_max_length = 0;
CREATE DATABASE backscroll OWNER backscroll ENCODING 'UTF8';
\connect backscroll
CREATE EXTENSION vector;

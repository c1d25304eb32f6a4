-- Run once by psql as the superuser, when compose.yaml's `postgres` starts on an empty volume.
\getenv password BACKSCROLL_DATABASE_PASSWORD
CREATE ROLE backscroll LOGIN PASSWORD :'password';
CREATE DATABASE backscroll OWNER backscroll ENCODING 'UTF8';
\connect backscroll
CREATE EXTENSION vector;

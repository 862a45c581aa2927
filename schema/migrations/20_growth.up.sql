SELECT _grant_new('{}');
